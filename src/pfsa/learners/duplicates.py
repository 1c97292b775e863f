"""Remove sequences that were copied, and keep those that the source generated repeatedly.

Learners treat sequences as independent, so copies would justify a state for each of their symbols.
Two kinds of evidence indicate copying. Multiplicities: independent sampling gives a Poisson
mixture, which has no common divisor and no spike. Content: a sequence is too improbable to have
been generated twice, unless it is a variant in a log, whose variants resemble each other.
Multiplicities that the data states in a `count` column are observations, and are kept.
"""

from collections import Counter
from itertools import compress
from math import gcd, log, sqrt

import numpy as np
from numpy.typing import DTypeLike

from pfsa._utils.arrays import Ints, sum_by_group
from pfsa._utils.formatting import format_count
from pfsa._utils.progress import log_info
from pfsa.automata.transition_counting import compute_smoothed_losses
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.subsampling import MAX_SUBSAMPLE_SIZE, subsample_sequences
from pfsa.sequences.symbol_table import SymbolTable

MIN_DISTINCT = 8  # Fewer distinct sequences say too little about their multiplicities.
MIN_EVIDENCE_NATS = 6.0
MIN_SPIKE_Z_SCORE = 3.5
MIN_FREQUENT_COUNT = 30  # The multiplicity of a common variant in a log.
NGRAM_LENGTH = 8
MIN_DISTINCT_NGRAMS = 16  # A sequence with so many is too complex to recur by coincidence.
MIN_LONG_LENGTH = 32  # Symbols.
MAX_CODES = 32 * MAX_SUBSAMPLE_SIZE  # Larger data is not loaded into memory.


def remove_duplicates(data: EncodedSequences) -> EncodedSequences:
    """Return `data` without its copied sequences, or `data` itself if it has none."""
    if data.has_stated_counts or data.n_sequences < 2 or len(data) > MAX_CODES:
        return data
    loaded = subsample_sequences(data)
    if len(data) > MAX_SUBSAMPLE_SIZE:
        if not _has_copies(loaded):
            return data
        loaded = data.load_into_memory()
    keys = _list_keys(loaded)
    quotas = _estimate_original_counts(Counter(keys), data.symbol_table)
    removed_count = len(keys) - sum(quotas.values())
    if not removed_count:
        return data
    is_kept = np.zeros(len(keys), np.bool_)
    for index, key in enumerate(keys):
        is_kept[index] = quotas[key] > 0
        quotas[key] -= 1
    log_info(f"Ignored {format_count(removed_count, 'duplicate')} among {len(keys):,} sequences.")
    return loaded.select_sequences(is_kept)


def drop_one_duplicate(sample: EncodedSequences) -> EncodedSequences:
    """Drop one copy of each long sequence that recurs, so frequent ones stay frequent.

    In a leave-one-out loss, two copies would predict each other and justify a state per symbol.
    """
    if sample.has_stated_counts:
        return sample
    indices = np.flatnonzero(sample.lengths >= MIN_LONG_LENGTH)
    counts = Counter[bytes]()
    is_kept = np.ones(sample.n_sequences, np.bool_)
    for index, key in zip(indices, _list_keys(sample, indices), strict=True):
        counts[key] += 1
        is_kept[index] = counts[key] != 2
    return sample if is_kept.all() else sample.select_sequences(is_kept)


def _has_copies(sample: EncodedSequences) -> bool:
    """Test whether a complex sequence recurs. Subsampling destroys the other evidence."""
    counts = Counter(_list_keys(sample))
    return any(
        count > 1 and _is_complex(key, sample.symbol_table.dtype) for key, count in counts.items()
    )


def _list_keys(data: EncodedSequences, indices: Ints | slice = slice(None)) -> list[bytes]:
    content = data.codes.tobytes()
    starts = data.starts[indices] * data.codes.itemsize
    stops = starts + data.lengths[indices] * data.codes.itemsize
    return list(map(content.__getitem__, map(slice, starts.tolist(), stops.tolist(), strict=True)))


def _estimate_original_counts(
    counts: Counter[bytes], symbol_table: SymbolTable
) -> dict[bytes, int]:
    """Estimate the multiplicity of each distinct sequence before any copying."""
    if max(counts.values()) == 1:
        return counts
    divisor = gcd(*counts.values())
    has_divisor = divisor > 1
    if len(counts) < MIN_DISTINCT or len(counts) * log(divisor) < MIN_EVIDENCE_NATS:
        divisor = 1
    spectrum = Counter(count // divisor for count in counts.values())
    spikes = {count for count in spectrum if count > 1 and _is_spike(spectrum, count)}
    is_log = _has_frequent_variants(spectrum)
    may_recur = (is_log or symbol_table.traces) and not has_divisor
    improbable = _find_improbable(list(counts), symbol_table)

    def is_copied(key: bytes) -> bool:
        if key in improbable:
            return not may_recur or _is_complex(key, symbol_table.dtype)
        return not is_log and _is_complex(key, symbol_table.dtype)

    quotients = {key: count // divisor for key, count in counts.items()}
    repeated = (key for key, count in quotients.items() if count > 1)
    return quotients | {key: 1 for key in repeated if quotients[key] in spikes or is_copied(key)}


def _find_improbable(keys: list[bytes], symbol_table: SymbolTable) -> set[bytes]:
    """Find the sequences whose bigram probability is too low for a collision among `keys`.

    There are none if bigrams generalise between the sequences, as they do in a log.
    """
    separator = np.array(symbol_table.end_code, symbol_table.dtype).tobytes()
    content = separator.join([b"", *keys, b""])
    codes = np.frombuffer(content, symbol_table.dtype)[:MAX_SUBSAMPLE_SIZE]
    pairs = codes[:-1].astype(np.int64) * (symbol_table.missing_code + 1) + codes[1:]
    bigrams, bigram_indices, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    previous, symbol = np.divmod(bigrams, symbol_table.missing_code + 1)
    _, bigram_loss = compute_smoothed_losses(previous, symbol, counts)
    unigram_loss = -counts @ np.log(sum_by_group(symbol, counts)[symbol] / len(pairs))
    if bigram_loss < unigram_loss:
        return set()
    surprisal = np.log(sum_by_group(previous, counts)[previous] / counts)[bigram_indices]
    sizes = [len(key) // codes.itemsize + 1 for key in keys]
    sequence_indices = np.arange(len(keys)).repeat(sizes)[: len(pairs)]
    totals = np.bincount(sequence_indices, surprisal, len(keys))
    return set(compress(keys, totals > 2 * log(len(keys)) + MIN_EVIDENCE_NATS))


def _is_spike(spectrum: Counter[int], count: int) -> bool:
    """Test whether more sequences occur `count` times than any Poisson mixture allows.

    In such a mixture, count! * spectrum[count] is log-convex. A square root stabilises variance.
    """
    bound = sqrt((count + 1) / count * (spectrum[count - 1] + 1) * (spectrum[count + 1] + 1))
    return 2 * (sqrt(spectrum[count]) - sqrt(bound)) > MIN_SPIKE_Z_SCORE


def _has_frequent_variants(spectrum: Counter[int]) -> bool:
    """Test for a frequent sequence that is the majority or among varied multiplicities."""
    max_count = max(spectrum)
    is_majority = len(spectrum) > 1 and 2 * max_count > sum(spectrum.elements())
    return max_count >= MIN_FREQUENT_COUNT and (len(spectrum.keys() - {1}) > 1 or is_majority)


def _is_complex(key: bytes, dtype: DTypeLike) -> bool:
    step = np.dtype(dtype).itemsize
    size = NGRAM_LENGTH * step
    ngrams = set()
    for start in range(0, len(key) - size + 1, step):
        ngrams.add(key[start : start + size])
        if len(ngrams) == MIN_DISTINCT_NGRAMS:
            return True
    return False
