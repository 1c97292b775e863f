"""Test that a new user's commands either work or fail with a hint."""

import csv
import io

import pytest
from command_line import run_pfsa

import pfsa

ZEROS_THEN_ONE = pfsa.Mealy([[1, 1], [2, 2], [0, 0]], [[0, 0], [0, 0], [1, 1]])
JOBS = [["open", *["read"] * (1 + n % 3), "shut"] for n in range(60)]


@pytest.fixture(autouse=True)
def _enter_data_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bits.txt").write_text("0110" * 50)
    ZEROS_THEN_ONE.save("mealy.json")


def run_csv_command(*arguments, **options):
    return list(csv.DictReader(io.StringIO(run_pfsa(*arguments, **options).out)))


@pytest.mark.parametrize(
    ("command", "expected_hint"),
    [
        ("bits.txt", "pfsa learn FILE"),
        ("draw model.json", "pfsa show MODEL -o"),
        ("states even bits.txt -o out.csv", "add > FILE"),
        ("compare bits.txt --by group", "pfsa contrast"),
        ("learn bits.txt --explain", "give --method crissis."),
        ("learn bits.txt --history 2", "--method crissis or cssr or dmarkov"),
        ("show bits.txt", "pfsa learn FILE -o MODEL"),
        ("show mealy.json", "a Mealy machine, for `pfsa predictor`"),
        ("show evn", "evn: No such file. No process is called 'evn'"),
        ("report mealy.json -o page.html", "a saved model, but data was expected"),
        ("show even --csv --json", "--csv prints every transition"),
    ],
)
def test_usage_error_includes_a_hint(command, expected_hint):
    outcome = run_pfsa(*command.split())
    assert outcome.status == 2 and expected_hint in outcome.err


def test_method_name_is_case_insensitive():
    assert run_pfsa("learn", "bits.txt", "--method", "CSSR", "--history", 2).status == 0


def test_commands_accept_a_process_name_as_model():
    assert "3 states" in run_pfsa("show", "H").out
    assert run_pfsa("score", "coin", "bits.txt").out.startswith("1.0000 bits")
    assert "0.3333" in run_pfsa("predictor", "even", "-k", 2).out


def test_file_takes_precedence_over_process_name():
    pfsa.process("H").save("even")
    assert "3 states" in run_pfsa("show", "even").out


def test_sample_accepts_a_mealy_machine():
    assert run_pfsa("sample", "mealy.json", "-n", 6).out == "001001\n"


def test_show_csv_matches_the_model():
    model = pfsa.dmarkov(JOBS, 1, traces=True)
    model.save("jobs.json")
    rows = run_csv_command("show", "jobs.json", "--csv")
    labels = [*model.alphabet, "<end>"]
    assert len(rows) == (model.probabilities > 0).sum()
    for row in rows:
        edge = int(row["state"]), labels.index(row["symbol"])
        assert float(row["probability"]) == model.probabilities[edge]
        assert int(row["next"] or -1) == model.transitions[edge]
        assert [float(row["low"]), float(row["high"])] == [
            bound[edge] for bound in model.intervals()
        ]


def test_show_does_not_round_a_rare_transition_to_zero():
    pfsa.PFSA([[0, 0]], [[0.9998, 0.0002]]).save("rare.json")
    assert " 0.0002" in run_pfsa("show", "rare.json").out


def test_contrast_csv_has_differences_and_p_values():
    songs = [f"{'xy'[n % 2]},{('aab' if n % 2 else 'abb') * 20}{'a' * n}" for n in range(12)]
    text = "\n".join(["group,song", *songs])
    rows = run_csv_command("contrast", "-", "--by", "group", "--csv", stdin=text)
    (row,) = (row for row in rows if (row["state"], row["symbol"]) == ("any", "a"))
    assert float(row["difference"]) == pytest.approx(float(row["in y"]) - float(row["in x"]))
    assert float(row["p_value"]) < 0.05


def test_anomaly_scores_include_labels():
    pfsa.AnomalyDetector(traces=True).fit(JOBS).save("detector.json")
    options = "-m", "detector.json", "-", "--label", 1, "--scores"
    rows = run_csv_command("anomalies", *options, stdin="good open read shut\nbad open shut\n")
    assert [(row["label"], row["anomalous"]) for row in rows] == [("good", "0"), ("bad", "1")]
