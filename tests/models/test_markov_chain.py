import numpy as np

from pfsa.models.markov_chain import build_markov_chain

# In base 10, the key 1_23 is the n-gram (2, 3) after its length marker.


def test_build_markov_chain_drops_oldest_symbol_and_marks_missing_target():
    keys = np.array([1_232, 1_234, 1_323])
    contexts, edges = build_markov_chain(keys, np.array([5, 1, 6]), base=10, order=2)
    assert contexts.tolist() == [1_23, 1_32]
    assert edges.state.tolist() == [0, 0, 1]
    assert edges.symbol.tolist() == [2, 4, 3]
    assert edges.target.tolist() == [1, -1, 0]


def test_build_markov_chain_extends_short_context_and_resets_at_end_code():
    keys = np.array([1_92, 1_239, 1_923])
    contexts, edges = build_markov_chain(keys, np.ones(3, int), base=10, order=2, end_code=9)
    assert contexts.tolist() == [1_9, 1_23, 1_92]
    assert edges.target.tolist() == [2, 0, 1]


def test_build_markov_chain_of_order_zero_has_one_state():
    contexts, edges = build_markov_chain(np.array([1_2, 1_3]), np.ones(2, int), base=10, order=0)
    assert contexts.tolist() == [1]
    assert edges.target.tolist() == [0, 0]
