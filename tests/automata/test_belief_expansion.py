"""The batched forward updates agree with products of dense matrices."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array

from pfsa.automata.belief_expansion import (
    advance_beliefs,
    build_forward_operator,
    build_symbol_matrices,
    expand_beliefs,
)
from pfsa.automata.weighted import build_automaton


@pytest.mark.parametrize("seed", range(5))
def test_batched_updates_match_dense_products(seed):
    rng = np.random.default_rng(seed)
    tensor = rng.random((6, 4, 6)) * (rng.random((6, 4, 6)) < 0.15)  # By [state, symbol, target].
    automaton = build_automaton(np.full(6, 1 / 6), *tensor.nonzero(), tensor[tensor > 0], 4)
    beliefs = rng.random((9, 6)) * (rng.random((9, 6)) < 0.3)
    beliefs[[0, 4, 8]] = 0
    expected = np.einsum("bs,sxt->bxt", beliefs, tensor)
    parent, symbol = expected.sum(2).nonzero()

    children = expand_beliefs(build_forward_operator(automaton), csr_array(beliefs))
    assert children.parent.tolist() == parent.tolist()
    assert children.symbol.tolist() == symbol.tolist()
    assert children.beliefs.toarray() == pytest.approx(expected[parent, symbol])
    assert children.mass == pytest.approx(expected[parent, symbol].sum(1))

    updated = advance_beliefs(build_symbol_matrices(automaton), beliefs, parent, symbol)
    assert updated == pytest.approx(expected[parent, symbol])


def test_import_does_not_load_scipy_sparse():
    script = "import sys, pfsa.automata.belief_expansion; print('scipy.sparse' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
