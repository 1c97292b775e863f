"""Programs read these JSON keys and CSV headers, so renaming a field must not change them."""

import json
from contextlib import chdir

import pytest
from command_line import run_pfsa

import pfsa

ANOMALIES = "anomalies --train normal.csv new.csv --column e --group-by id --traces"
CLASSIFY = "classify groups.csv --column e --group-by id --label g"
CONTRAST = "contrast groups.csv -m even --column e --group-by id --by g --permutations 19"

# A command, the path to an object in its first line of JSON, and the keys of that object.
EXPECTED_JSON_KEYS = [
    (
        "show even even.txt --json",
        ["measures"],
        "entropy_rate entropy_rate_interval statistical_complexity excess_entropy crypticity"
        " markov_order markov_order_exact synchronising_word synchronising_word_exact irreducible",
    ),
    (
        "show even even.txt --json",
        ["check"],
        "p_value state history symbol observed expected cases",
    ),
    ("score even even.txt --json", [], "bits_per_symbol bits symbols ends"),
    ("states even even.txt --json", [], "id position symbol state surprise"),
    ("predict even even.txt --json", [], "id symbols probabilities"),
    ("sample even --json", [], "symbols trace"),
    ("compare even.txt --method dmarkov --json", [0], "method states bits seconds history failure"),
    ("predictor even -k 1 --json", [], "curve floor error_on_data"),
    ("predictor even -k 1 --json", ["curve", 0], "states predictor error lower_bound proved"),
    (f"{CONTRAST} --json", [], "p_value alpha groups paired subjects states tests"),
    (f"{CONTRAST} --json", ["tests", 0], "state symbol probabilities difference low high p_value"),
    (f"{CLASSIFY} --json", [], "classes accuracy channels lags transitions"),
    (
        f"{CLASSIFY} --json",
        ["transitions", 0],
        "label channel view lag word frequency elsewhere share",
    ),
    (f"{CLASSIFY} --train groups.csv --json", [], "classes accuracy examples"),
    (
        f"{CLASSIFY} --train groups.csv --json",
        ["examples", 0],
        "id label probability probabilities",
    ),
    (
        "anomalies normal.csv --column e --group-by id --traces -o d.json --json",
        [],
        "threshold periods",
    ),
    (f"{ANOMALIES} --json", [], "threshold items alarms"),
    (
        f"{ANOMALIES} --json",
        ["alarms", 0],
        "id start stop position time channel score expected came reason cause",
    ),
    (f"{ANOMALIES} --json", ["alarms", 0, "expected", 0], "symbol chance"),
    (
        f"{ANOMALIES} --follow",
        [],
        "key time line_number line position ended score expected came reason cause",
    ),
]
EXPECTED_CSV_HEADERS = [
    ("show even --csv", "state,share,symbol,next,probability"),
    ("states even even.txt", "id,position,symbol,state,surprise"),
    ("score even even.txt --per-sequence", "id,length,bits,bits_per_symbol,state_0,state_1"),
    (f"{CONTRAST} --csv", "state,symbol,in x,in y,difference,low,high,p_value"),
    (f"{CLASSIFY} --train groups.csv --window 20", "id,start,label,probability"),
    (f"{ANOMALIES} --scores", "id,score,anomalous"),
    (f"{ANOMALIES} --profile", "id,position,score"),
]


@pytest.fixture(scope="module")
def run_command(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    processes = {"x": pfsa.process("even"), "y": pfsa.PFSA([[0, 0]], [[0.0001, 0.9999]])}
    (directory / "even.txt").write_text("".join(map(str, processes["x"].sample(400))))
    rows = [
        f"{group}{seed},{group},{symbol}\n"
        for group, process in processes.items()
        for seed in range(6)
        for symbol in process.sample(40, seed)
    ]
    (directory / "groups.csv").write_text("id,g,e\n" + "".join(rows))
    rows = [f"job{index},{event}\n" for index in range(200) for event in ("open", "read", "close")]
    (directory / "normal.csv").write_text("id,e\n" + "".join(rows))
    (directory / "new.csv").write_text("id,e\nbad,open\nbad,panic\nbad,close\n")

    def get_first_line(command):
        with chdir(directory):
            outcome = run_pfsa(*command.split())
        assert outcome.status == 0, outcome.err
        return outcome.out.splitlines()[0]

    return get_first_line


@pytest.mark.parametrize(("command", "path", "expected"), EXPECTED_JSON_KEYS)
def test_json_keys_are_stable(run_command, command, path, expected):
    value = json.loads(run_command(command))
    for key in path:
        value = value[key]
    assert list(value) == expected.split()


@pytest.mark.parametrize(("command", "expected"), EXPECTED_CSV_HEADERS)
def test_csv_header_is_stable(run_command, command, expected):
    assert run_command(command) == expected
