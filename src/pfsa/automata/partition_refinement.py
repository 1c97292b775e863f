"""Partition refinement: split blocks of states until a block and a symbol determine the next."""

from pfsa._utils.arrays import Array, Ints, argmax_by_group, compute_dense_ranks, sum_by_group
from pfsa._utils.hashing import hash_integers, hash_sets


def refine_partition(block: Ints, state: Ints, symbol: Ints, target: Ints, weight: Array) -> Ints:
    """Refine `block`, by state, until each block's edges on a symbol lead to one target block.

    In each round, an edge is inconsistent if its target block is not the one of greatest `weight`
    for its block and symbol. States with the same inconsistent transitions form a new block. A
    missing edge is consistent with any target.
    """
    n_symbols = int(symbol.max(initial=0)) + 1
    while True:
        cell = compute_dense_ranks(block[state] * n_symbols + symbol)
        transition = compute_dense_ranks(cell * len(block) + block[target])
        majority_edges = argmax_by_group(cell, sum_by_group(transition, weight)[transition])
        is_inconsistent = transition != transition[majority_edges][cell]
        if not is_inconsistent.any():
            return block
        signatures = hash_sets(state[is_inconsistent], transition[is_inconsistent], len(block))
        block = compute_dense_ranks(signatures ^ hash_integers(-1 - block))
