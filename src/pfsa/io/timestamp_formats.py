"""List the known timestamp formats, and derive the format of a time of day from its text."""

import re
from typing import NamedTuple

SECONDS_PER_DAY = 86_400
LEAP_YEAR_SECONDS = 366 * SECONDS_PER_DAY

ISO_DATE_FORMAT = "%Y-%m-%d"
HOURS_FORMAT = "%H:%M"  # Any time of day without a date, or an elapsed time.
MINUTES_FORMAT = "%M:%S"
END_OF_DAY_FORMAT = "24:%M"  # `%H` stops at 23.


def _vary_separators(formats: list[str], separators: str) -> list[str]:
    return [x.replace(" ", separator) for x in formats for separator in separators]


# No text matches two of these, so one column may mix them.
UNAMBIGUOUS_FORMATS = [
    *_vary_separators(["%Y %m %d"], "-/."),
    *_vary_separators(["%d %b %Y", "%d %b %y", "%b %d %Y"], " -/."),
    *["%d %B %Y", "%B %d %Y", "%B %d, %Y", "%b %d, %Y", "%d. %B %Y", "%Y%m%d", "%y%m%d %H%M%S"],
    *["%a, %d %b %Y", "%a %b %d %Y", "%A, %B %d, %Y", "%A, %d %B %Y", "%a %b %d %H:%M:%S %Y"],
    *[f"%Y%m%dT%H%M%S{fraction}{zone}" for fraction in ("", ".%f") for zone in ("", "Z", "%z")],
]
KNOWN_FORMATS = [
    *UNAMBIGUOUS_FORMATS,
    *_vary_separators(["%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"], "/.-"),
    *_vary_separators(["%b %d", "%d %b", "%b %Y", "%b %y"], " -/."),
    *_vary_separators(["%m %d", "%d %m"], "-/"),
    *["%B %d", "%d %B", "%B %Y", "%Y-%m", "%m/%Y", HOURS_FORMAT, MINUTES_FORMAT],
]
# The directives of Python's `strptime` that DuckDB's lacks.
DIRECTIVE_ALIASES = {
    "%F": ISO_DATE_FORMAT,
    "%D": "%m/%d/%y",
    "%T": "%H:%M:%S",
    "%R": HOURS_FORMAT,
    "%e": "%d",
    "%:z": "%z",
}

YEAR_DIRECTIVE = re.compile("%-?[yYcxG]")
DAY_DIRECTIVE = re.compile("%-?[dj]")
MONTH_DIRECTIVE = re.compile("%-?[bBm]")
NAME_DIRECTIVE = re.compile("%[aAbB]|T")
LEADING_YEAR_PATTERN = re.compile(r"\d{4}([-/.])\d\d?\1")
CLOCK_DIRECTIVES = re.compile(r"%H:%M(:%S([.,]%f)?)?( ?%[zZ])?")
CLOCK_PATTERN = re.compile(
    r"""(?P<separator> ^ | ,?\ (at\ )? | [T:_-] ) \d\d?:\d\d?
    (?P<seconds> :\d\d? ((?P<point>[.,]) (?P<fraction>\d+))? )? (?![:\d])
    (?P<meridiem> \s?[AaPp][Mm]\b )?
    ( (?P<space>\ ?) (
        (?P<offset> (GMT|UTC)?[-+] ) \d\d(:?\d\d)?
        | (?P<region> [A-Z][a-z]+/[\w/-]+ )
        | (?P<abbreviation> [A-Z]{1,5}\b )
    ) )?""",
    re.VERBOSE,
)
MIDNIGHT_PATTERN = re.compile("[ T]00:00:00$")  # A spreadsheet gives each date this time.
UTC_NAMES = ("Z", "UTC", "GMT")


class ClockFormat(NamedTuple):
    """The format of the time of day in a timestamp."""

    separator: str  # Between the date and the time of day.
    directives: str
    zone: str | None  # "UTC" if the offset is known, else the abbreviation, if any.


def find_clock_format(text: str) -> ClockFormat | None:
    """Derive the format of the time of day in `text`.

    A zone abbreviation becomes literal text, since many (BST, CST, IST) have several meanings.
    """
    if not (match := CLOCK_PATTERN.search(text)):
        return None
    directives = "%I:%M" if match["meridiem"] else HOURS_FORMAT
    if match[0].startswith((" 24:", "T24:")):
        directives = END_OF_DAY_FORMAT
    if match["seconds"]:
        directives += ":%S"
    if match["fraction"]:
        directives += match["point"] + ("%n" if len(match["fraction"]) > 6 else "%f")
    if match["meridiem"]:
        directives += f"{match['meridiem'][:-2]}%p"
    zone = match["abbreviation"]
    if match["offset"]:
        directives += f"{match['space']}{match['offset'][:-1]}%z"
    elif match["region"] or zone:
        directives += match["space"] + (zone or "%Z")
    is_offset_known = match["offset"] or match["region"] or zone in UTC_NAMES
    return ClockFormat(match["separator"], directives, "UTC" if is_offset_known else zone)


def expand_format(time_format: str, clocks: list[ClockFormat]) -> list[str]:
    """List `time_format` with each of `clocks` as its time of day, and by itself."""
    time_format = re.sub(
        "%:?.", lambda match: DIRECTIVE_ALIASES.get(match[0], match[0]), time_format
    )
    formats = [] if "%Z" in time_format else [time_format]
    if CLOCK_DIRECTIVES.search(time_format):
        formats += [CLOCK_DIRECTIVES.sub(clock.directives, time_format) for clock in clocks]
    elif DAY_DIRECTIVE.search(time_format) and not re.search("%-?[HIcX]", time_format):
        formats[:0] = [time_format + x.separator + x.directives for x in clocks if x.separator]
    return list(dict.fromkeys(formats))


def may_match(time_format: str, text: str) -> bool:
    """Test the conditions that cost less than planning a query with one of `KNOWN_FORMATS`."""
    if NAME_DIRECTIVE.search(time_format) and not any(map(str.isalpha, text)):
        return False
    return all(mark in text for mark in "/.,-:" if mark in time_format)


def get_period_seconds(time_format: str) -> int:
    """Return the period after which timestamps without a year or a date repeat, or else 0."""
    (time_format,) = expand_format(time_format.replace("%Z", ""), [])
    if YEAR_DIRECTIVE.search(time_format) or time_format.startswith(MINUTES_FORMAT):
        return 0
    has_date = DAY_DIRECTIVE.search(time_format) or MONTH_DIRECTIVE.search(time_format)
    return LEAP_YEAR_SECONDS if has_date else SECONDS_PER_DAY


def is_date_and_clock(first_cell: str, second_cell: str) -> bool:
    """Check whether the cells of two `order_by` columns are the two halves of a timestamp."""
    is_date = re.fullmatch(r"\d{8}|(?![\d.]\d*\.?\d*$)[^:]+", MIDNIGHT_PATTERN.sub("", first_cell))
    return bool(is_date and re.match(r"\d\d?:\d\d", second_cell))
