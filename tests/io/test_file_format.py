import gzip
import io
import pickle

import pytest
from scipy.io import savemat

import pfsa
from pfsa import InputError
from pfsa.io.file_format import UNSUPPORTED_FORMATS, UNSUPPORTED_SUFFIXES, FileFormat
from pfsa.io.options import OPTION_CHOICES


def serialize(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


UNSUPPORTED_EXAMPLES = [
    ("ARFF", "% toy\n\n@RELATION toy\n@attribute a numeric\n@data\n1\n"),
    ("GenBank", "LOCUS       TOY1    4 bp    DNA\nORIGIN\n        1 cgat\n//\n"),
    ("EMBL", "ID   X1; SV 1; linear; DNA; 4 BP.\nXX\nSQ   Sequence 4 BP;\n"),
    ("Clustal", "CLUSTAL O(1.2.4) multiple sequence alignment\n\ns1 ACGT\ns2 ACGA\n"),
    ("Stockholm", "# STOCKHOLM 1.0\ns1 ACGT\n//\n"),
    ("NEXUS", "#NEXUS\nbegin data;\n"),
    ("PHYLIP", " 2 8\nalpha     ACGTACGT\nbeta      ACGTACGA\n"),
    ("SAM", "@HD\tVN:1.6\nr1\t0\tchr1\t1\t60\t4M\t*\t0\t0\tACGT\tIIII\n"),
    ("SAM", "r1\t0\tchr1\t1\t60\t4M\t*\t0\t0\tACGT\tIIII\n"),
    ("BAM", gzip.compress(b"BAM\x01\0\0\0\0", mtime=0)),
    ("VCF", "##fileformat=VCFv4.2\n#CHROM\tPOS\n"),
    ("GFF", "chr1\ttoy\tgene\t1\t90\t.\t+\t.\tID=g1\n"),
    ("TextGrid", 'File type = "ooTextFile"\nObject class = "TextGrid"\n'.encode("utf-16")),
    ("MAT", serialize(lambda file: savemat(file, {"x": [1, 2]}))),
    ("HDF5", b"\x89HDF\r\n\x1a\n\0\0"),
    ("MIDI", b"MThd\0\0\0\x06"),
    ("SQLite", b"SQLite format 3\0"),
    ("PDF", "%PDF-1.7\n1 0 obj\n"),
    ("RTF", "{\\rtf1\\ansi a b a b}"),
    *[("pickle", pickle.dumps(["a", "b"], protocol)) for protocol in (0, 2, 5)],
    ("HTML", "<!doctype html>\n<p>a b</p>"),
    ("XML", "<?xml version='1.0'?>\n<events><e>a</e></events>"),
    ("XML", "<events>\n  <e>a</e>\n</events>"),
    ("YAML", "# events\n- open\n- log in\n- shut\n"),
    ("YAML", "first: open\nsecond: shut\n"),
    ("YAML", "---\n- open\n- shut\n"),
    ("YAML", "name: toy\nevents:\n  - open\n  - shut\n"),
    ("Newick", "((a:0.1,b:0.2):0.3,c:0.4);\n"),
    ("SPMF", "1 -1 2 3 -1 -2\n2 -1 3 -1 -2\n"),
    ("TOML", "[run]\nsteps = 3\n"),
    ("Python or NumPy list", "['open', 'shut']\n['open']\n"),
]


@pytest.mark.parametrize(
    ("name", "content"), UNSUPPORTED_EXAMPLES, ids=[name for name, _ in UNSUPPORTED_EXAMPLES]
)
def test_unsupported_format_is_rejected_by_name(read, name, content):
    with pytest.raises(InputError, match=f"The input is .*{name}.* not supported"):
        read(content)


def test_symbols_option_does_not_override_a_signature(read):
    with pytest.raises(InputError, match="ARFF"):
        read("@relation toy\n@data\n1,2\n", symbols="words")


def test_format_tables_agree():
    assert set(UNSUPPORTED_SUFFIXES.values()) <= UNSUPPORTED_FORMATS.keys()
    assert set(OPTION_CHOICES["format"]) <= set(FileFormat)


@pytest.mark.parametrize(
    "text",
    [
        "<s> a b </s>\n<s> b a </s>\n",
        "ID a b\nID b a\n",
        "- a - b\n- b a\n",
        "a: b c\nb: c b\na: c c\n",
        "@ a b\n@ b a\n",
        "[ a ] b\n[ [ a ] ]\n",
        "LOCUS a b\nLOCUS b a\n",
        "ID3 a b\nID3 b a\n",
    ],
)
def test_words_that_resemble_a_signature_are_text(read, text):
    assert read(text) == [line.split() for line in text.splitlines()]


def test_format_option_overrides_a_text_signature(read):
    assert read("#NEXUS a b\n#NEXUS b\n", format="text", symbols="words")[1] == ["#NEXUS", "b"]


@pytest.mark.parametrize(
    "timestamp",
    ["081109 203615", "20240131T235901Z", "- 1117838570", "2005-06-03-15.42.50", "2024-01-31 9:05"],
)
def test_raw_log_is_rejected(read, timestamp):
    text = "".join(f"{timestamp} INFO {event}\n" for event in ["open file", "shut", "open", "shut"])
    with pytest.raises(InputError, match="like a log"):
        read(text)


@pytest.mark.parametrize("name", ["label_track.txt", "label_track.tsv"])
@pytest.mark.parametrize("options", [{}, {"numbers": "labels"}])
def test_advice_for_label_track_selects_the_labels(read, name, options):
    text = "0.0\t1.5\tsong\n1.5\t2.25\tshort call\n2.25\t4.0\tsong\n"
    with pytest.raises(InputError, match=r"`column=3` for one symbol per row[^`]*$"):
        read(text, name, **options)
    assert read(text, name, column=3) == [["song", "short call", "song"]]


def test_advice_for_labelled_rows_selects_the_class(saved):
    path = saved("0.5,1.5,2.5,up\n2.5,1.5,0.5,down\n0.5,1.25,2.5,up\n")
    with pytest.raises(InputError, match="`label=-1`"):
        pfsa.read(path)
    assert pfsa.read(path, label=-1).labels.tolist() == ["up", "down", "up"]
