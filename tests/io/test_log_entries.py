import pytest

from pfsa.io.log_entries import create_line_parser
from pfsa.io.options import ReadOptions

BY_CASE = {"column": "event", "group_by": "case"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('Orders\n\nCase;Event\nx;"a;b"\nCase;Event\ny;NA\nx;c\n', BY_CASE),
        ('note\tcase\tevent\n\tx\t"a" b\n"\ty\tc\n\tx\t"d"\n', BY_CASE),
        ("case  event\nx  a\n y b\nx   c\n", BY_CASE),
        ("x,a\ny,b\nx,a\n", {"column": 2, "group_by": 1}),
        ("case,event,s\nx,a,1\nx,b,2\ny,c,3\ny,d,1\n", BY_CASE | {"where": ["s=1", "S=3"]}),
        ("case|event|s\nx|a|on\nx|a|\ny|b|off\n", {"column": ["event", "s"], "group_by": "case"}),
        (
            '{"case":"x","event":"a","Event":"z","ok":true}\n{"case":"x","ok":true}\n'
            '{"case":"x","event":"b","ok":false}\n',
            BY_CASE | {"where": "ok=true"},
        ),
    ],
)
def test_line_parser_agrees_with_file_reader(read, text, options):
    parse_line = create_line_parser(ReadOptions.from_keywords(options))
    traces = {}
    for entry in filter(None, map(parse_line, text.splitlines())):
        traces.setdefault(entry.key, []).append(entry.event or None)
    assert list(traces.values()) == read(text, "log.csv", **options)
