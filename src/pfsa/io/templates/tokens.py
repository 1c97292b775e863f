"""Split a log message into constant words and values, without reference to other messages.

A message's signature is the tuple of its words. Values are left out, so their number may vary.
"""

import re
from functools import lru_cache
from itertools import count

VALUE_PLACEHOLDER = "<#>"
WORD_PLACEHOLDER = "<*>"
MAX_MESSAGE_LENGTH = 2000  # Later characters are ignored.
CACHE_SIZE = 1 << 14

DELIMITERS = ",;:=()[]{}<>|\"'`#*!"
VALUE_CHARACTERS = "0123456789/\\@&"
# A token with a value character becomes unprintable, which is far faster to test than a pattern.
TRANSLATION = str.maketrans(
    dict.fromkeys(DELIMITERS, " ") | dict.fromkeys(VALUE_CHARACTERS, "\N{DELETE}")
)
TOKEN_PATTERN = re.compile(rf"[^\s{re.escape(DELIMITERS)}]+")
UNSPACED_SCRIPT_PATTERN = re.compile("[\u2e80-\U0003ffff]+")  # Chinese, Japanese and Korean.
VALUE_PATTERN = re.compile(
    r"""(?: Mon|Tue|Wed|Thu|Fri|Sat|Sun | Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec
      | [kKMGT]i?B | B | [nuµm]?s | secs?  # Units, which vary with the magnitude.
      | (?i: true | false | null | [a-f]{7,} | (?!be)[a-f]{2} )  # The last two are hexadecimal.
      | .+ \. (?: com|net|org|edu|gov|exe|[a-z]{2} )  # The name of a host or a file.
    ) \.*""",
    re.VERBOSE,
)
VALUE_RUN_PATTERN = re.compile(rf"{VALUE_PLACEHOLDER}(?:[ :,#-]*{VALUE_PLACEHOLDER})+")

type Signature = tuple[str, ...]


def compute_signature(message: str) -> Signature:
    tokens = _prepare_message(message).translate(TRANSLATION).split()
    return _select_words(tuple(filter(str.isprintable, tokens)))


def format_template(message: str, pattern: Signature) -> str:
    """Replace the values of `message`, and the words where `pattern` has `WORD_PLACEHOLDER`."""
    word_indices = count()

    def format_token(match: re.Match[str]) -> str:
        if compute_signature(match[0]):
            return pattern[next(word_indices)]
        return VALUE_PLACEHOLDER if any(map(str.isalnum, match[0])) else match[0]

    text = _prepare_message(message).replace(WORD_PLACEHOLDER, " 0 ")
    text = " ".join(TOKEN_PATTERN.sub(format_token, text).split())
    return VALUE_RUN_PATTERN.sub(VALUE_PLACEHOLDER, text)


def parse_template(template: str) -> Signature:
    """Return the pattern that `format_template` wrote."""
    parts = template.split(WORD_PLACEHOLDER)
    return tuple(x for part in parts for x in (WORD_PLACEHOLDER, *compute_signature(part)))[1:]


def _prepare_message(message: str) -> str:
    message = message[:MAX_MESSAGE_LENGTH]
    return message if message.isascii() else UNSPACED_SCRIPT_PATTERN.sub(r" \g<0> ", message)


@lru_cache(CACHE_SIZE)
def _select_words(tokens: tuple[str, ...]) -> Signature:
    return tuple(x for x in tokens if any(map(str.isalpha, x)) and not VALUE_PATTERN.fullmatch(x))
