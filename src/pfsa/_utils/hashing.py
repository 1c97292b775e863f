"""Vectorised 64-bit hashes of integers and of sets of integers."""

import numpy as np

from pfsa._utils.arrays import Array, Ints

SPLITMIX_INCREMENT = 0x9E3779B97F4A7C15
SPLITMIX_ROUNDS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)  # (shift, multiplier)


def hash_sets(set_ids: Ints, items: Array, n_sets: int) -> Array:
    """Hash each set of integers, regardless of order. items[i] belongs to set set_ids[i]."""
    hashes = np.zeros(n_sets, np.uint64)
    np.add.at(hashes, set_ids, hash_integers(items))
    return hashes


def hash_integers(values: Array) -> Array:
    """Hash each integer with a bijection: the output function of SplitMix64."""
    hashes: Array = values.astype(np.uint64) + np.uint64(SPLITMIX_INCREMENT)
    for shift, multiplier in SPLITMIX_ROUNDS:
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(multiplier)
    return hashes
