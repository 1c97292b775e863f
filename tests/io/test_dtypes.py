import numpy as np
import pandas as pd
import pytest

import pfsa
from pfsa import InputError


def format_table(cells, delimiter):
    return f"t{delimiter}v\n" + "".join(f'{i}{delimiter}"{x}"\n' for i, x in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "delimiter", "options", "expected"),
    [
        (["99.875", "100"], ",", {}, [99.875, 100]),
        (["99,875", "100"], ";", {}, [99.875, 100]),
        (["99.875", "100"], ";", {"decimal": "."}, [99.875, 100]),
        (["1.234", "1.500"], ",", {"decimal": ","}, [1234, 1500]),
        (["1.234,5", "\N{MINUS SIGN}0,3"], ";", {}, [1234.5, -0.3]),
        (["1,234.5", "1,23,456.5", "1'234.5"], ",", {}, [1234.5, 123456.5, 1234.5]),
        (["1\xa0234,5", "2\u202f000"], ";", {}, [1234.5, 2000]),
        (["1 234,5", "1 250,5"], ";", {}, [1234.5, 1250.5]),
        (["1 234", "950"], ";", {"numbers": "measurements"}, [1234, 950]),
        (["1,000", "1"], ";", {"numbers": "labels"}, ["1,000", "1"]),
    ],
)
def test_cells_keep_their_values(read, cells, delimiter, options, expected):
    assert read(format_table(cells, delimiter), column="v", **options) == [expected]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["99.875", "100"], {}, "decimal or a thousands"),
        (["1.234", "1.500"], {}, "decimal or a thousands"),
        (["1.5", "2.5"], {"decimal": ","}, "'1.5' is not a number with `decimal=','`"),
        (["1 234", "950"], {}, "one number"),
        (["1.5", "2.5", "3.5", "<0.5"], {}, "'<0.5' .* correct it"),
    ],
)
def test_ambiguous_cells_are_rejected(read, cells, options, message):
    with pytest.raises(InputError, match=message):
        read(format_table(cells, ";"), column="v", **options)


def test_decimal_option_does_not_change_typed_numbers(tmp_path):
    frame = pd.DataFrame({"t": [1, 2], "v": [99.875, 1.125]})
    frame.to_excel(tmp_path / "data.xlsx", index=False)
    frame.to_json(tmp_path / "data.jsonl", orient="records", lines=True)
    for path in tmp_path.iterdir():
        assert pfsa.read(path, column="v", decimal=",").values.tolist() == [99.875, 1.125]


def test_lines_of_space_grouped_numbers_need_symbols_option(read):
    with pytest.raises(InputError, match="one number"):
        read("1 234,5\n950,5\n")
    assert read("1 234,5\n950,5\n", symbols="lines") == [[1234.5, 950.5]]


def test_delimiter_does_not_set_decimal_option(saved):
    data = pfsa.read(saved(format_table(["1,5", "2,5"], ";")), column="v")
    assert data.read_options.decimal is None


def test_numeric_missing_value_may_have_decimal_comma(saved):
    data = pfsa.read(saved("1,5\n-999,0\n-999\n"), missing="-999,0")
    np.testing.assert_array_equal(data.values, [1.5, np.nan, np.nan])


@pytest.mark.parametrize("content", ["t,region\n1,EU\n2,NA\n", "t,v\n1,1.5\n2,NA\n"])
def test_default_missing_token_warns(read, content):
    with pytest.warns(UserWarning, match="Read NA as missing"):
        read(content)


def test_automatic_bins_warn(saved):
    path = saved("".join(f"{i % 7}.5\n" for i in range(50)))
    with pytest.warns(UserWarning, match="into 4 bins"):
        pfsa.dmarkov(path, history=0)


@pytest.mark.parametrize("negative", ["(2.5)", "2.5-"])
def test_accounting_negatives_are_not_read_as_labels_by_default(read, negative):
    content = f"t,v\n1,1.5\n2,{negative}\n"
    with pytest.raises(InputError, match="may be a negative number"):
        read(content, column="v")
    assert read(content, column="v", numbers="labels") == [["1.5", negative]]
