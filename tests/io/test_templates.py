import pickle
import random

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pfsa
from pfsa.io.log_entries import create_line_parser
from pfsa.io.templates.matcher import TemplateMatcher

HEADERS = [
    "2030-01-0{day} 10:{minute}:07,120 INFO [worker {n} of {name}] com.shop.Main: ",
    "Jan  {day} 10:{minute}:07 {name} shop[{n}]: ",
    "[Tue Jan 0{day} 10:{minute}:07 2030] [{name}] ",
    "{name} 18934{n:05} node-{n} ERROR ",
    "",
]
MESSAGES = [
    "Opened session {n} for {name} from 10.0.{day}.{n}",
    "Sent {n} {unit} to https://example.org/{name}?page={n}&sort={name}",
    "Job {n} is started",
    "Job {n} is failed",
    "GET request took {n} ms",
    "PUT request took {n} ms",
    "Deleting blocks {numbers}",
]


def generate_log(header, n_lines, seed=0):
    """Return lines, and the index of each line's message."""
    rng = random.Random(seed)
    indices = [rng.randrange(len(MESSAGES)) for _ in range(n_lines)]
    lines = [
        (header + MESSAGES[index]).format(
            day=rng.randint(1, 9),
            minute=rng.randint(10, 59),
            n=rng.randrange(10_000),
            name="".join(rng.choices("klmnopqrstuvw", k=6)) + rng.choice(["", "", "7"]),
            unit=rng.choice(["KB", "MiB"]),
            numbers=" ".join(["blk_17"] * rng.randint(1, 5)),
        )
        for index in indices
    ]
    return lines, indices


def write_log(path, lines):
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("header", HEADERS)
def test_templates_recover_the_messages_in_training_and_new_files(header, tmp_path):
    lines, indices = generate_log(header, 300)
    data = pfsa.read(write_log(tmp_path / "train.log", lines), symbols="templates")
    template_to_index = dict(zip(*data, indices, strict=True))
    assert sorted(template_to_index.values()) == list(range(len(MESSAGES)))
    assert data.lines.tolist() == lines

    pfsa.dmarkov(data, 1).save(tmp_path / "model.json")
    lines, indices = generate_log(header, 20, seed=1)
    model = pfsa.load(tmp_path / "model.json")
    (templates,) = pfsa.read(write_log(tmp_path / "new.log", lines), like=model)
    assert [template_to_index[template] for template in templates] == indices
    parse_line = create_line_parser(data.read_options)
    assert [parse_line(line).event for line in lines] == templates.tolist()


def test_new_kind_of_line_is_a_new_symbol_and_extends_the_templates(tmp_path):
    lines, _ = generate_log(HEADERS[1], 300)
    data = pfsa.read(write_log(tmp_path / "train.log", lines), symbols="templates")
    path = write_log(tmp_path / "new.log", ["Jan  1 10:10:10 db shop[1]: Job 4 is lost: code=7"])
    for options in {}, {"symbols": "templates"}:
        new_data = pfsa.read(path, like=data, **options)
        expected = (*data.read_options.templates.messages, "Job <#> is lost: code=<#>")
        assert new_data.read_options.templates.messages == expected
        assert new_data.sequences()[0].tolist() == [expected[-1]]


def test_templates_of_the_event_group_keep_each_whole_line(tmp_path):
    lines = ["a got 1 item", "b got 2 item", "a got 3 item", "a lost 3 items"]
    data = pfsa.read(
        write_log(tmp_path / "a.log", lines),
        symbols="templates",
        pattern=r"(?P<key>\w) (?P<event>.+)",
        collapse_repeats=True,
    )
    data = pickle.loads(pickle.dumps(data))
    assert [x.tolist() for x in data] == [["got <#> item", "lost <#> items"], ["got <#> item"]]
    assert data.lines.tolist() == [lines[0], lines[3], lines[1]]


def test_templates_of_a_column_keep_missing_values():
    frame = pd.DataFrame({"id": [1, 2, 3], "message": ["took 5 s", None, "took 7 ms"]})
    data = pfsa.read(frame, symbols="templates", column="message")
    assert data.sequences()[0].tolist() == ["took <#>", None, "took <#>"]
    assert pfsa.read(frame, like=data).sequences()[0].tolist() == ["took <#>", None, "took <#>"]
    with pytest.raises(pfsa.InputError, match="Give `column`"):
        pfsa.read(frame, symbols="templates")


def test_several_files_share_their_templates(tmp_path):
    names = ["ann", "bob", "cyd", "dan", "eve", "fay"]
    paths = [write_log(tmp_path / x, [f"mail sent to {x}", "queue is empty"]) for x in names]
    data = pfsa.read(paths, symbols="templates")
    assert {tuple(x) for x in data} == {("mail sent to <*>", "queue is empty")}


@pytest.mark.parametrize(
    "line_format",
    ["2030-01-01T00:00:00 {}: ok", "ts={n} level=info event={} n={n}"],
)
def test_event_names_stay_distinct(line_format, tmp_path):
    names = ["login", "logout"] * 20 + ["cart.add", "refund", "search", "view"]
    lines = [line_format.format(name, n=n) for n, name in enumerate(names)]
    (templates,) = pfsa.read(write_log(tmp_path / "a.log", lines), symbols="templates")
    assert len(set(templates)) == len(set(zip(templates, names, strict=True))) == len(set(names))


def test_values_are_separated_from_text_without_spaces():
    templates = TemplateMatcher("").learn_lines(["用户12登录", "用户7登录", "用户7退出"], [1, 1, 1])
    assert templates == ["用户 <#> 登录", "用户 <#> 登录", "用户 <#> 退出"]


TOKENS = st.sampled_from(
    [*"kmnpq", "user", "7", "<*>", "<#>", "<", "*", ">", " ", " ", " ", "=", "字"]
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.lists(TOKENS, min_size=1, max_size=12).map("".join), min_size=1, max_size=30))
def test_saved_templates_give_each_training_line_its_template(lines):
    matcher = TemplateMatcher("")
    expected = matcher.learn_lines(lines, [1] * len(lines))
    restored = TemplateMatcher("", matcher.templates)
    assert [restored.match_line(line) for line in lines] == expected
    assert restored.learn_lines(lines, [1] * len(lines)) == expected
    assert restored.templates == matcher.templates
