"""Infer the header of a log: the leading fields, such as time, host and level, of every line."""

import re

MAX_HEADER_FIELDS = 12
MIN_MATCHING_FRACTION = 0.95
SAMPLE_SIZE = 500

FIELD = r"(?>\[[^]]{0,200}+\][^\s|]*+|[^\s|]++)[\s|]++"  # Text in brackets is one field.
LAST_FIELD_CONDITIONS = (
    r"[^\s|]*:\s",  # The logger or the program.
    r"-\s",
    r"\[",
    r"(?i:trace|debug|info|notice|warn|warning|error|severe|critical|fatal)[\s|]",
    r"[^\s|]{0,40}\d:\d\d|1\d{9}\b",  # A time of day, or Unix time.
)


def infer_header_pattern(lines: list[str]) -> str:
    """Build a pattern for the longest header that ends with one kind of field; "" if none does.

    A header contains a digit: without a time or an id, the leading fields may be the message.
    """
    sample = lines[:: len(lines) // SAMPLE_SIZE + 1]
    for n_fields in reversed(range(MAX_HEADER_FIELDS)):
        for condition in LAST_FIELD_CONDITIONS:
            pattern = rf"\s*+(?:{FIELD}){{{n_fields}}}(?={condition}){FIELD}"
            matches = filter(None, map(re.compile(pattern).match, sample))
            n_headers = sum(any(map(str.isdigit, match[0])) for match in matches)
            if n_headers >= MIN_MATCHING_FRACTION * len(sample) > 0:
                return pattern
    return ""
