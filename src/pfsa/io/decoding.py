"""Decode bytes to normalised UTF-8, for whole files, partitions and live logs alike."""

import codecs
import unicodedata

lazy from charset_normalizer import from_bytes

from pfsa._utils.option_names import format_option
from pfsa._utils.progress import warn_user
from pfsa._utils.validation import InputError

BOM_ENCODINGS = {  # The UTF-32 LE mark starts with the UTF-16 LE mark, so it comes first.
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def decode_bytes(data: bytes, encoding: str | None = None) -> bytes:
    """Return `data` as NFC-normalised UTF-8, with plain spaces and line feeds.

    A byte-order mark takes precedence over `encoding`. With either, invalid bytes become U+FFFD,
    with a warning. With neither, `data` must be UTF-8, or plausible as Windows-1252.
    """
    encoding = detect_bom_encoding(data) or encoding
    if encoding or not data.isascii():
        data = normalize_text(_decode_as(data, encoding) if encoding else _decode_default(data))
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def detect_bom_encoding(data: bytes) -> str | None:
    return next((name for bom, name in BOM_ENCODINGS.items() if data.startswith(bom)), None)


def normalize_text(text: str) -> bytes:
    # Each part of a concatenated file may start with a byte-order mark.
    text = text.replace("\ufeff", "").replace("\xa0", " ")
    return unicodedata.normalize("NFC", text).encode(errors="replace")


def _decode_as(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeError:
        warn_user(
            f"Bytes that are not valid {encoding} were replaced with U+FFFD;"
            f" {format_option('encoding')} sets the encoding."
        )
        return data.decode(encoding, "replace")


def _decode_default(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        offset = error.start
    # Any valid multibyte character shows that the data is UTF-8 with corrupt bytes.
    is_corrupt_utf8 = not data.decode(errors="ignore").isascii()
    match = None if is_corrupt_utf8 else from_bytes(data, cp_isolation=["cp1252"]).best()
    if match is not None:
        warn_user(f"Read the text as Windows-1252; {format_option('encoding')} sets another.")
        return str(match)
    line_number = data.count(b"\n", 0, offset) + 1
    raise InputError(
        f"The input is not text in UTF-8 (byte 0x{data[offset]:02X} in line {line_number:,}): give"
        f" its {format_option('encoding')}, such as cp1252 (Western Europe), cp1250, shift_jis or"
        " gbk, or utf-8 if it is UTF-8 with corrupt bytes."
    )
