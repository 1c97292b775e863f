"""Find the words that are parameters of a message, such as user names, from many signatures.

A position is a parameter if signatures that agree elsewhere have an open vocabulary there. A closed
one, such as GET and POST or started and failed, distinguishes events and is kept.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from pfsa.io.templates.tokens import WORD_PLACEHOLDER, Signature

MIN_DISTINCT_WORDS = 5
MAX_CLOSED_VOCABULARY_SIZE = 32
MAX_RARE_COUNT = 3
MIN_CONSTANT_WORDS = 2
MAX_LINE_FRACTION = 0.9  # A position that all lines share names their event.
MAX_SIGNATURE_LENGTH = 64  # Time is quadratic in it.
NAME_KEYWORDS = {"user", "username", "account", "host", "hostname"}
VERB_SUFFIXES = ("ed", "ing")


def generalize_signatures(
    counts: Counter[Signature], layouts: set[tuple[Signature, int]]
) -> dict[Signature, Signature]:
    """Map each signature to a pattern of its length, with `WORD_PLACEHOLDER` for each parameter.

    `layouts` holds the signature and the number of spaces of each message.
    """
    patterns = {signature: signature for signature in counts}
    patterns |= _merge_words_with_values(counts, layouts) | _merge_rare_words(counts)
    while True:
        pattern_counts: Counter[Signature] = Counter()
        for signature, pattern in patterns.items():
            pattern_counts[pattern] += counts[signature]
        if not (merged := _merge_one_position(pattern_counts)):
            return patterns
        patterns = {signature: merged.get(x, x) for signature, x in patterns.items()}


def _merge_words_with_values(
    counts: Counter[Signature], layouts: set[tuple[Signature, int]]
) -> dict[Signature, Signature]:
    """Generalise a word that stands where a more frequent message has a value."""
    merged = {}
    for signature, n_spaces in sorted(layouts):
        for prefix, word, suffix in _split_at_each_word(signature):
            pattern = (*prefix, WORD_PLACEHOLDER, *suffix)
            if (
                (prefix + suffix, n_spaces) in layouts
                and counts[prefix + suffix] > counts[signature]
                and not _is_verb(word)
                and _is_specific(pattern)
            ):
                merged[signature] = pattern
    return merged


def _merge_rare_words(counts: Counter[Signature]) -> dict[Signature, Signature]:
    """Merge signatures that differ only in rare words, however many positions those occupy."""
    word_counts: Counter[str] = Counter()
    for signature, count in counts.items():
        for word in signature:
            word_counts[word] += count
    groups = defaultdict(list)
    for signature in counts:
        pattern = (x if word_counts[x] > MAX_RARE_COUNT else WORD_PLACEHOLDER for x in signature)
        groups[tuple(pattern)].append(signature)
    return {
        signature: pattern
        for pattern, signatures in groups.items()
        if len(signatures) >= MIN_DISTINCT_WORDS and _is_specific(pattern)
        for signature in signatures
    }


def _merge_one_position(counts: Counter[Signature]) -> dict[Signature, Signature]:
    """Map the patterns that differ only in one parameter to their generalisation."""
    vocabularies: dict[tuple[Signature, Signature], dict[str, int]] = defaultdict(dict)
    for pattern, count in counts.items():
        for prefix, word, suffix in _split_at_each_word(pattern):
            vocabularies[prefix, suffix][word] = count
    merged: dict[Signature, Signature] = {}
    n_lines = counts.total()
    for (prefix, suffix), vocabulary in sorted(vocabularies.items(), key=lambda x: len(x[1])):
        pattern = (*prefix, WORD_PLACEHOLDER, *suffix)
        if _is_parameter(vocabulary, prefix, n_lines) and _is_specific(pattern):
            words = vocabulary.keys() - {WORD_PLACEHOLDER}
            merged |= {(*prefix, word, *suffix): pattern for word in words}
    return merged


def _is_parameter(vocabulary: dict[str, int], prefix: Signature, n_lines: int) -> bool:
    if len(vocabulary) < 2 or 2 * sum(map(_is_verb, vocabulary)) >= len(vocabulary):
        return False
    if WORD_PLACEHOLDER in vocabulary or (prefix and prefix[-1].lower() in NAME_KEYWORDS):
        return True
    n_rare = sum(count <= MAX_RARE_COUNT for count in vocabulary.values())
    return (
        len(vocabulary) >= MIN_DISTINCT_WORDS
        and (n_rare >= 2 or len(vocabulary) > MAX_CLOSED_VOCABULARY_SIZE)
        and sum(vocabulary.values()) <= MAX_LINE_FRACTION * n_lines
    )


def _split_at_each_word(signature: Signature) -> Iterator[tuple[Signature, str, Signature]]:
    if len(signature) <= MAX_SIGNATURE_LENGTH:
        for index, word in enumerate(signature):
            yield signature[:index], word, signature[index + 1 :]


def _is_verb(word: str) -> bool:
    return word.rstrip(".").endswith(VERB_SUFFIXES)


def _is_specific(pattern: Signature) -> bool:
    n_parameters = pattern.count(WORD_PLACEHOLDER)
    return len(pattern) - n_parameters >= max(MIN_CONSTANT_WORDS, n_parameters + 1)
