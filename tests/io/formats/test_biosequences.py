import pytest

import pfsa
from pfsa import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Read the ambiguity codes")


def test_fastq_quality_may_start_with_a_record_marker(saved):
    text = "@r1 first\nGTta\n+r1\n@III\n@empty\n\n+\n\n@r3\nAC\nG\n+\n+I\n@\n"
    data = pfsa.read(saved(text))
    assert ["".join(sequence) for sequence in data] == ["GTTA", "", "ACG"]
    assert data.ids.tolist() == ["r1", "empty", "r3"]


@pytest.mark.parametrize("record", ["@r2\nACG\n+\nII\n", "@r2\nACG\n", "r2\nA\n+\nI\n", "@r2\n"])
def test_incomplete_fastq_record_is_rejected(read, record):
    with pytest.raises(InputError, match="FASTQ record 2"):
        read("@r1\nAC\n+\nII\n" + record)


@pytest.mark.parametrize("comment", [";exported\n", "# a > b\n\n; second\n"])
def test_fasta_may_start_with_comments(read, comment):
    assert read(comment + ">r1\nACGT\nTG\n") == [list("ACGTTG")]


@pytest.mark.parametrize("text", [">r\nACGTnRYA\n", "@r\nACGTNRYA\n+\nIIIIIIII\n"])
def test_ambiguity_codes_of_nucleotides_are_missing(read, text):
    with pytest.warns(UserWarning, match="ambiguity codes N, R, Y"):
        assert read(text) == [[*"ACGT", None, None, None, "A"]]


def test_protein_keeps_every_letter(read):
    assert read(">p\nMKNACGTRYLE\n") == [list("MKNACGTRYLE")]


def test_missing_option_replaces_the_ambiguity_codes(read):
    assert read(">r\nACGTN-\n", missing="-") == [[*"ACGTN", None]]


@pytest.mark.parametrize(
    ("training_letters", "expected"), [("ACGT", None), ("MKNACGTRYLE", "N")], ids=["DNA", "protein"]
)
def test_reference_decides_whether_n_is_missing(saved, read, training_letters, expected):
    reference = pfsa.read(saved(f">r\n{training_letters}\n", "training.fa"))
    assert read(">r\nACGTN\n", like=reference) == [[*"ACGT", expected]]


def test_nucleotides_with_proteins_need_the_missing_option(saved):
    paths = [saved(">r\nACGTN\n", "dna.fa"), saved(">p\nMKNLE\n", "protein.fa")]
    with pytest.raises(InputError, match="`missing`"):
        pfsa.read(paths)
    assert ["".join(x) for x in pfsa.read(paths, missing="X")] == ["ACGTN", "MKNLE"]
