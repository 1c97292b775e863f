"""`Predictor`: prediction, serialisation and code generation."""

import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mealy_oracles import (
    TWO_BIT_COUNTER,
    compute_sequence_error,
    fast_settings,
    predictors,
    to_function,
)

import pfsa

SPECIAL_LABELS = sorted(['"quoted"\\', "*/ ??/", "line\nbreak", "é1", "{0}"])


@pytest.fixture
def predictor_and_sequence():
    rng = np.random.default_rng(0)
    predictor = pfsa.Predictor(
        rng.integers(7, size=(7, 5)), rng.choice(SPECIAL_LABELS, 7), SPECIAL_LABELS
    )
    return predictor, rng.choice(SPECIAL_LABELS, 200).tolist()


@fast_settings
@given(predictors, st.lists(st.integers(0, 1), min_size=1, max_size=40))
def test_predict_uses_only_the_preceding_symbols(predictor, bits):
    function = to_function(predictor)
    assert predictor.predict(bits).tolist() == [function(bits[:i]) for i in range(len(bits))]
    assert predictor.error(bits) == pytest.approx(compute_sequence_error(function, bits))


def test_missing_value_resets_the_predictor_and_is_not_scored():
    assert TWO_BIT_COUNTER.predict([1, 1, 1, None, 1]).tolist() == [0, 0, 1, 1, 0]
    assert TWO_BIT_COUNTER.error([1, 1, 1, None, 1]) == 0.75


def test_predictor_columns_follow_the_order_of_alphabet():
    predictor = pfsa.Predictor([[0, 1], [0, 1]], ["taken", "not"], ["taken", "not"])
    assert predictor.predict(["not", "taken", "not"]).tolist() == ["taken", "not", "taken"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 1]], [0]), "next"),
        (([[0, 0]], [2]), "prediction 2"),
        (([[0, 0]], [0, 1]), "one symbol for each"),
        (([[0, 0]], [0], "abc"), "alphabet"),
    ],
)
def test_predictor_rejects_malformed_arguments(arguments, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.Predictor(*arguments)


def test_save_and_load_preserve_predictions(predictor_and_sequence, tmp_path):
    predictor, seq = predictor_and_sequence
    predictor.save(tmp_path / "p.json")
    assert np.array_equal(pfsa.load(tmp_path / "p.json").predict(seq), predictor.predict(seq))


def test_generated_python_matches_predict(predictor_and_sequence):
    predictor, seq = predictor_and_sequence
    module = {}
    exec(predictor.to_python(), module)
    state = 0
    predictions = []
    for symbol in seq:
        predictions.append(module["guess"](state))
        state = module["advance"](state, symbol)
    assert predictions == predictor.predict(seq).tolist()


C_MAIN = """#include <stdio.h>
#include "predictor.h"
int main(void) {
    unsigned state = 0, symbol;
    while (scanf("%u", &symbol) == 1) {
        printf("%s|", predictor_label(predictor_guess(state)));
        state = predictor_advance(state, symbol);
    }
    return 0;
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="There is no C compiler.")
def test_generated_c_matches_predict(predictor_and_sequence, tmp_path):
    predictor, seq = predictor_and_sequence
    (tmp_path / "predictor.h").write_text(predictor.to_c())
    (tmp_path / "main.c").write_text(C_MAIN)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
    subprocess.run(["cc", *flags, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    codes = " ".join(str(SPECIAL_LABELS.index(symbol)) for symbol in seq).encode()
    result = subprocess.run([tmp_path / "main"], input=codes, capture_output=True, check=True)
    assert result.stdout.decode().split("|")[:-1] == predictor.predict(seq).tolist()


@pytest.mark.skipif(not shutil.which("cc"), reason="There is no C compiler.")
@pytest.mark.parametrize(
    ("guess", "prefix", "compiles"), [(1, "b", True), (0, "a", True), (1, "a", False)]
)
def test_c_headers_coexist_or_fail_to_compile(guess, prefix, compiles):
    headers = pfsa.Predictor([[0, 0]], [0]).to_c("a")
    headers += pfsa.Predictor([[0, 0]], [guess]).to_c(prefix=prefix)
    source = f"{headers}int main(void) {{ return a_guess(0) + {prefix}_guess(0); }}\n"
    command = ["cc", "-std=c99", "-Werror", "-pedantic", "-fsyntax-only", "-xc", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert (result.returncode == 0) == compiles
    assert compiles or "another prefix" in result.stderr


@pytest.mark.parametrize("prefix", ["", "1a", "_a", "a b", "a\n", "é", None])
def test_to_c_rejects_an_invalid_prefix(prefix):
    with pytest.raises(pfsa.InputError, match="`prefix` must be"):
        pfsa.Predictor([[0, 0]], [0]).to_c(prefix)
