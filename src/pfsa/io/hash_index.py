"""Look up 64-bit hashes in linear time; a binary search would miss the cache at each step."""

import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.jit import kernel


@kernel
def find_hash_indices(hashes: Array, queries: Array, indices: Array) -> bool:
    """Store in `indices` the index in `hashes` of each of `queries`, all of which occur in it.

    Return False instead if two of `hashes` are equal.
    """
    n_slots = 1
    while n_slots <= 2 * len(hashes):
        n_slots *= 2
    mask = np.uint64(n_slots - 1)
    slots = np.zeros(n_slots, np.uint32)  # An index plus 1, by linear probing; 0 if empty.
    for index, digest in enumerate(hashes):
        slot = digest & mask
        while slots[slot]:
            if hashes[slots[slot] - 1] == digest:
                return False
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = index + 1
    for row, digest in enumerate(queries):  # A separate pass overlaps its cache misses.
        indices[row] = slots[digest & mask] - 1
    for row, digest in enumerate(queries):
        slot = digest & mask
        while hashes[indices[row]] != digest:
            slot = (slot + np.uint64(1)) & mask
            indices[row] = slots[slot] - 1
    return True
