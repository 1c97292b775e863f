import html
import re

import numpy as np
import pandas as pd
import pytest
from command_line import run_pfsa
from event_logs import generate_log, read_log

import pfsa

SECTIONS = [
    "summary",
    "machine",
    "states",
    "measures",
    "fit",
    "held-out",
    "stability",
    "regimes",
    "surprisal",
    "run-lengths",
    "error-curve",
]


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


def test_report_has_every_section_and_no_external_resource(special_symbol_report):
    assert re.findall(r'<section id="(.*?)"', special_symbol_report.html) == SECTIONS
    links = re.findall(r'(?:href="|src="|url\()([^")]*)', special_symbol_report.html)
    assert links and all(link.startswith(("#", "data:")) for link in links)
    assert special_symbol_report.html.count("<script") == 1
    assert all(
        finding in extract_text(special_symbol_report.html)
        for finding in special_symbol_report.findings
    )


def test_report_command_learns_and_prints_findings(tmp_path):
    data = tmp_path / "even.txt"
    data.write_text("".join(map(str, pfsa.process("even").sample(10_000))))
    outcome = run_pfsa("report", data, "-o", tmp_path / "report.html")
    assert outcome.out.startswith("The machine has 2 states")
    assert "better than the best Markov chain" in outcome.out
    text = extract_text((tmp_path / "report.html").read_text("utf-8"))
    low, high = pfsa.learn(data).intervals()
    assert f"{low[0, 0]:.3f}–{high[0, 0]:.3f}" in text
    assert "even.txt 10,000 symbols in 1 sequence, alphabet size 2." in text
    assert "2 of 2 states (100% of the steps) and 3 of 3 transitions" in text


def test_report_locates_an_unseen_event_by_id_and_time(tmp_path):
    def write_log(name, events):
        rows = (f"c{i // 4},2024-01-{1 + i % 4:02},{event}\n" for i, event in enumerate(events))
        (tmp_path / name).write_text("case,time,event\n" + "".join(rows))
        return tmp_path / name

    events = ["open", "read", "write", "close"] * 30
    model = tmp_path / "model.json"
    read_options = "--column", "event", "--group-by", "case", "--order-by", "time", "--traces"
    run_pfsa(
        "learn", write_log("usual.csv", events), *read_options, "--method", "dmarkov", "-o", model
    )
    events[4 * 17 + 2] = "crash"
    outcome = run_pfsa(
        "report", write_log("new.csv", events), "--model", model, "-o", tmp_path / "r.html"
    )
    assert outcome.status == 0
    peaks_text = extract_text(
        (tmp_path / "r.html").read_text("utf-8").split('<ol class="peaks">')[1]
    )
    assert re.match(
        r"\S+ bits Trace c17, position 2, at 2024-01-03 open read <new symbol>", peaks_text
    )


@pytest.mark.parametrize("data", ["0", "0" * 200, ["0", None, "1", "1", None]])
def test_make_report_accepts_minimal_data(data):
    assert "The machine has one state" in pfsa.make_report(data, pfsa.dmarkov(data, 0)).html


def test_zero_probability_symbol_is_marked_impossible():
    report = pfsa.make_report([0, 1, 1] * 50 + [0, 1, 0], pfsa.process("even"))
    assert "Impossible Position 152" in extract_text(report.html)


def test_common_first_symbol_suggests_traces():
    songs = [list("S" + "ab" * n) for n in range(1, 12)]
    assert "`traces=True`" in pfsa.make_report(songs, pfsa.dmarkov(songs, 1)).findings[-1]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["-o", "data.html"], "overwrite the data"),
        (["-o", "model.json"], "must end in .html"),
        (["-o", "nowhere/r.html"], "existing directory"),
        (["-o", "r.html", "--method", "ensemble"], "single machine"),
        (["-o", "r.html", "--model", "model.json", "--history", 2], "--seconds"),
    ],
)
def test_invalid_options_are_rejected_before_writing(
    options, expected_message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.html").write_text("0110")
    outcome = run_pfsa("report", "data.html", *options)
    assert (outcome.status, expected_message in outcome.err) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["0110"]


def test_data_frame_is_read_with_the_saved_read_options():
    frame = pd.DataFrame({"job": np.arange(90) // 3, "step": ["open", "read", "shut"] * 30})
    model = pfsa.dmarkov(pfsa.read(frame, column="step", group_by="job", traces=True), 1)
    assert "in 30 traces" in pfsa.make_report(frame, model).html


def test_report_names_the_bottleneck_and_counts_running_traces():
    log = generate_log(60).replace("approve", "<b>")
    report = pfsa.make_report(read_log(log[:-1], end_symbols=["<b>", "reject"]))
    assert any("bottleneck is the wait for <b> after check" in x for x in report.findings)
    assert "<code>check</code> → <code>&lt;b&gt;</code>" in report.html
    assert "1 trace still running." in report.html


@pytest.mark.parametrize(
    ("name", "expected"), [("even", "Yes."), ("golden mean", "The data does not")]
)
def test_report_says_whether_the_source_is_more_than_a_first_order_chain(name, expected):
    source = pfsa.process(name)
    finding = pfsa.make_report(source.sample(5000), source).findings[1]
    assert finding.startswith(f"Is this more than a first-order chain? {expected}")


def test_longer_chain_answers_the_question_for_a_machine_that_is_too_small():
    data = pfsa.process("even").sample(5000)
    finding = pfsa.make_report(data, pfsa.dmarkov(data, 1)).findings[1]
    assert "Yes. On the last fifth of the data, a chain of order" in finding


def test_report_describes_an_hmm(tmp_path):
    source = pfsa.HMM([[0.95, 0.05], [0.1, 0.9]], [[0.9, 0.1], [0.2, 0.8]], "ab")
    source.save(tmp_path / "hmm.json")
    data = source.sample(5000)
    (tmp_path / "data.txt").write_text("".join(data))
    options = "-m", tmp_path / "hmm.json", "-o", tmp_path / "r.html"
    outcome = run_pfsa("report", tmp_path / "data.txt", *options)
    assert "an HMM with 2 hidden states" in outcome.out
    assert "first-order chain? Yes. On the last fifth of the data, the machine" in outcome.out
    page = (tmp_path / "r.html").read_text("utf-8")
    step_count = np.count_nonzero(source.decode_states(data) == 1)
    expected = f"b 0.800 a 0.200 Next state: → 1 0.900 → 0 0.100 Where it occurs: {step_count:,}"
    assert expected in extract_text(page)
    assert {"fit", "measures", "stability"}.isdisjoint(re.findall(r'(?:id="|"#)([\w-]+)', page))


def test_state_lists_where_it_occurs():
    data = "ab" * 150 + "c" + "ab" * 150
    model = pfsa.dmarkov(data, 1)
    state = model.transitions[:, 2].max()
    page = pfsa.make_report(data, model).html
    (card,) = re.findall(rf'<article id="state-{state}">.*?</article>', page, re.DOTALL)
    assert "Where it occurs: 1 step" in card
    assert re.search(r"Position 301</small><code>…[ab]+c<mark>a</mark>", card)
    bar_tops = re.findall(r"V(\d+)h", card)
    assert bar_tops.index("0") == 301 // 11
    assert set(bar_tops) == {"0", "20"}
