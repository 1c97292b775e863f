"""Read FASTA and FASTQ, in which the ambiguity codes of nucleotides are missing values."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import warn_user
from pfsa._utils.validation import InputError
from pfsa.io.formats import tokenizer
from pfsa.io.metadata import LazyMetadata
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import LineFormat, ParsedFile
from pfsa.io.schema import ReferenceSchema
from pfsa.io.source import NormalizedText
from pfsa.sequences.factorization import Factorized

UPPER_CASE_TRANSLATION = bytes(range(256)).upper()
BASES = "ACGTU"
AMBIGUITY_CODES = tuple("BDHKMNRSVWXY")  # Those of IUPAC, and X for a masked base.
INFERENCE_LETTER_COUNT = 1 << 12
MIN_BASE_FRACTION = 0.9
FASTA_PREAMBLE_PATTERN = re.compile(rb"(?:\s|[;#][^\n]*)*+")


def read_fasta(text: NormalizedText, options: ReadOptions) -> ParsedFile:
    preamble = FASTA_PREAMBLE_PATTERN.match(text)
    text = text[preamble.end() if preamble else 0 :]
    if not text.startswith(b">"):
        raise InputError("The first line of a FASTA file must start with >.")
    if b";" in text:
        text = re.sub(rb"\n;[^\n]*", b"", text)
    titles = []
    sequences = []
    for record in text.split(b"\n>"):
        title, _, lines = record.partition(b"\n")
        titles.append(title)
        sequences.append(lines.translate(UPPER_CASE_TRANSLATION, b" \t\n"))
    parsed_file = _build_parsed_file("FASTA", titles, sequences, options)
    return replace(parsed_file, line_format=LineFormat.FASTA)


def read_fastq(text: NormalizedText, options: ReadOptions) -> ParsedFile:
    """Read the bases of each record. Its quality may start with @, so it ends by its length."""
    titles: list[bytes] = []
    sequences = []
    lines = filter(None, map(bytes.strip, text.split(b"\n")))
    for title in lines:
        sequence = bytearray()
        while (line := next(lines, b"")) and not line.startswith(b"+"):
            sequence += line
        has_markers = title.startswith(b"@") and line.startswith(b"+")
        quality_length = 0
        while quality_length < len(sequence) and (line := next(lines, b"")):
            quality_length += len(line)
        if not has_markers or quality_length != len(sequence):
            raise InputError(
                f"FASTQ record {len(titles) + 1:,} must have a title that starts with @, a"
                " sequence, a + line and one quality character per base."
            )
        titles.append(title[1:])
        sequences.append(bytes(sequence).upper())
    return _build_parsed_file("FASTQ", titles, sequences, options)


def mask_ambiguity_codes(parsed_file: ParsedFile, schema: ReferenceSchema) -> ParsedFile:
    """Set the `missing` option to the ambiguity codes, if it is unset and the data is nucleotides.

    A model's alphabet decides, or else the first letters, so that a preview of a file gives the
    same `read_options` as the whole file.
    """
    letters = parsed_file.channels[""]
    assert isinstance(letters, Factorized)
    options = parsed_file.read_options
    if not options.missing and _is_nucleotide_data(letters, schema):
        options = replace(options, missing=AMBIGUITY_CODES)
    codes = sorted(set(AMBIGUITY_CODES).intersection(letters.uniques.values()))
    if codes and options.missing == AMBIGUITY_CODES:
        warn_user(
            f"Read the ambiguity codes {', '.join(codes)} as missing; with"
            f" {format_option('missing')}, only the letters given are missing."
        )
    return replace(parsed_file, read_options=options)


def reject_mixed_alphabets(names: list[str], files: list[ParsedFile]) -> None:
    """Reject files in some of which the ambiguity codes are missing, if any of the codes occurs."""
    name_by_is_nucleotide = {
        file.read_options.missing == AMBIGUITY_CODES: name
        for name, file in zip(names, files, strict=True)
    }
    channels = (values for file in files for values in file.channels.values())
    if len(name_by_is_nucleotide) == 2 and any(
        isinstance(values, Factorized) and set(AMBIGUITY_CODES) & set(values.uniques.values())
        for values in channels
    ):
        raise InputError(
            f"{name_by_is_nucleotide[True]} has nucleotides, among which N is missing, but"
            f" {name_by_is_nucleotide[False]} does not: give {format_option('missing')} with the"
            " letters that are missing in all files."
        )


def _is_nucleotide_data(letters: Factorized, schema: ReferenceSchema) -> bool:
    if schema.label_strings:
        return schema.label_strings <= set(BASES + "-.")
    head = letters.codes[:INFERENCE_LETTER_COUNT]
    counts = Counter(filter(str.isalpha, map(letters.uniques.__getitem__, head.tolist())))
    if sum(counts[letter] for letter in BASES + "N") > MIN_BASE_FRACTION * counts.total():
        return True
    # A third of the residues of a protein are E, F, I, L, P or Q, which are no ambiguity codes.
    has_all_bases = len(counts.keys() & BASES) >= 4
    return has_all_bases and counts.keys() <= {*BASES, *AMBIGUITY_CODES}


def _build_parsed_file(
    format_name: str, titles: list[bytes], sequences: list[bytes], options: ReadOptions
) -> ParsedFile:
    joined = b"".join(sequences)
    if not joined.isascii() or b">" in joined:
        raise InputError(f"A {format_name} sequence contains > or a character outside ASCII.")
    missing = tuple(map(str.upper, options.missing))
    return ParsedFile(
        channels={"": tokenizer.factorize_ascii(joined)},
        lengths=np.fromiter(map(len, sequences), np.int64, len(sequences)),
        read_options=replace(options, missing=missing, symbols="chars"),
        description=f"{format_name}, one sequence per record",
        metadata=LazyMetadata(ids=partial(_parse_record_ids, titles)),
    )


def _parse_record_ids(titles: list[bytes]) -> Array:
    return np.array([b"".join(x.lstrip(b">").split()[:1]).decode() for x in titles], object)
