"""Combine several categorical channels into one channel of compound symbols."""

from collections import Counter

import numpy as np

from pfsa._utils.validation import InputError
from pfsa.sequences.factorization import Factorized, factorize_values

COMPOUND_DELIMITER = "+"  # As in the event classifiers of XES.


def combine_channels(channels: list[Factorized]) -> Factorized:
    """Join the labels of each event, as in "pack+start". It is missing if any of them is."""
    codes = np.zeros(len(channels[0]), np.uint32)
    combinations: dict[int, tuple[object, ...]] = {0: ()}
    for channel in channels:
        labels = list(channel.uniques.values())
        label_indices = channel.map_codes(list(range(len(labels))), np.uint32)
        pairs = factorize_values(codes * np.int64(len(labels)) + label_indices)
        codes = pairs.map_codes(list(range(len(pairs.uniques))), np.uint32)
        combinations = {
            code: (*combinations[pair // len(labels)], labels[pair % len(labels)])
            for code, pair in enumerate(pairs.uniques.values())
        }
    symbols = {parts: format_compound_symbol(parts) for parts in combinations.values()}
    for symbol, count in Counter(filter(None, symbols.values())).most_common(1):
        if count > 1:
            raise InputError(
                f"Different values of the columns join to the same symbol, {symbol!r}: replace"
                f" {COMPOUND_DELIMITER!r} in their cells."
            )
    return Factorized(codes, {code: symbols[parts] for code, parts in combinations.items()})


def format_compound_symbol(labels: tuple[object, ...]) -> str | None:
    return None if None in labels else COMPOUND_DELIMITER.join(map(str, labels))
