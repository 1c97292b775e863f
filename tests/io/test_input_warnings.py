"""Warnings and errors for inputs that would otherwise silently give a meaningless model."""

import pytest
from command_line import run_pfsa

import pfsa
from pfsa import InputError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MARKOV_OPTIONS = "--method", "dmarkov", "--history", 1
SONGS = ["i" + "ab" * (3 + n) + "c" * (1 + n % 3) for n in range(20, 40)]
LOG = "".join(f"2030-01-01 10:00:{n:02},250 INFO [r{n}] open\n" for n in range(30))


def format_table(rows):
    return "bird,song,syllable\n" + "".join(f"{bird},{song},{x}\n" for bird, song, x in rows)


BIRD_TABLE = format_table((bird, song, x) for bird in "uvw" for song in range(8) for x in "iabbc")


def test_str_resembling_file_name_is_data_with_warning():
    with pytest.warns(UserWarning, match=r"pfsa.read\('songs.txt'\)"):
        model = pfsa.dmarkov("songs.txt", 1)
    with pytest.warns(UserWarning, match="read as 8 symbols"):
        model.log_loss("song.txt")
    assert model.log_loss("songs.") > 0


def test_learn_rejects_open_file(saved):
    with saved("abab").open() as file, pytest.raises(InputError, match="An open file"):
        pfsa.learn(file)


def test_mostly_unique_long_labels_warn():
    with pytest.warns(UserWarning, match="20 of the 20 symbols differ.*list of lists"):
        pfsa.dmarkov(SONGS, 1)
    assert pfsa.dmarkov(SONGS, 1, traces=True).alphabet == list("abci")


def test_read_rejects_raw_log_without_pattern(read):
    with pytest.raises(InputError, match="`pattern`"):
        read(LOG)
    assert len(read(LOG, symbols="words")) == 30


def test_learn_suggests_traces_only_if_unspecified():
    def is_suggested(*options):
        return (
            "--traces will"
            in run_pfsa("learn", "-", *MARKOV_OPTIONS, *options, stdin="\n".join(SONGS)).err
        )

    assert [is_suggested(), is_suggested("--traces"), is_suggested("--no-traces")] == [
        True,
        False,
        False,
    ]


def test_single_long_trace_suggests_group_by():
    stderr = run_pfsa(
        "learn", "-", *MARKOV_OPTIONS, "--column", "syllable", "--traces", stdin=BIRD_TABLE
    ).err
    assert "one trace" in stderr
    assert "--group-by" in stderr


def test_recurring_group_ids_log_note():
    def capture_notes(text, *options):
        return run_pfsa(
            "learn", "-", *MARKOV_OPTIONS, "--column", "syllable", *options, stdin=text
        ).err

    interleaved = format_table(("u", song, x) for x in "iabbc" for song in range(8))
    assert "24 blocks, which 'song' joins into 8" in capture_notes(BIRD_TABLE, "--group-by", "song")
    assert "blocks" not in capture_notes(BIRD_TABLE, "--group-by", "song", "--group-by", "bird")
    assert "blocks" not in capture_notes(interleaved, "--group-by", "song")


@pytest.mark.parametrize(
    ("command", "name", "remedy"),
    [
        ("learn", "m.png", "pfsa show"),
        ("learn", "m.html", "report"),
        ("anomalies", "m.csv", "JSON"),
    ],
)
def test_output_rejects_misleading_suffix(tmp_path, command, name, remedy):
    outcome = run_pfsa(command, "-", "-o", tmp_path / name, stdin="abab")
    assert outcome.status == 2
    assert remedy in outcome.err
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("fit", [pfsa.learn, pfsa.AnomalyDetector().fit])
def test_str_that_names_existing_file_is_refused(saved, fit):
    names = [str(saved("abab", name)) for name in ("a.txt", "b.txt", "no_suffix")]
    for data in (names[0], names[2], names[:2]):
        with pytest.raises(InputError, match="names a file"):
            fit(data)


def test_recurring_file_names_are_symbols(saved):
    names = [str(saved("abab", name)) for name in ("a.txt", "b.txt")]
    assert list(pfsa.dmarkov(names * 20, 1).alphabet) == names
