"""Identify the format of an input from its first bytes."""

import json
import re
from enum import StrEnum, auto

from pfsa._utils.serialization import parse_saved_kind
from pfsa._utils.validation import InputError
from pfsa.io.options import ReadOptions
from pfsa.io.schema import ReferenceSchema
from pfsa.io.source import HEAD_SIZE, get_head_lines


class FileFormat(StrEnum):
    """The readable formats. Each value of the `format` option is the value of a member."""

    LINES = auto()  # Plain text or a delimited table; the detection of a CSV dialect decides.
    TEXT = auto()
    CSV = auto()
    LOG = auto()
    BYTES = auto()
    NPY = auto()
    WAV = auto()
    PARQUET = auto()
    WORKBOOK = auto()
    FASTA = auto()
    FASTQ = auto()
    ABBADINGO = auto()
    JSON = auto()  # Arrays of symbols.
    JSONL = auto()  # Objects, which are the rows of a table.
    XES = auto()
    TS = auto()


NPY_MAGIC = b"\x93NUMPY"
PARQUET_MAGIC = b"PAR1\x15"
WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
SAMPLE_RECORD_PREFIX = '{"symbols": ['
SIGNATURE_LINE_LENGTH = 1000
XML_PROLOG = r"(?:<\?[^>]*>\s*|<!--(?s:.*?)-->\s*|<!DOCTYPE[^[>]*(?:\[[^]]*\]\s*)?>\s*)*+"
COMMENT_LINES = r"(?:[#%].*\n)*+"

# Each signature is a regular expression that matches at the start of the input.
BINARY_SIGNATURES = {
    FileFormat.NPY: re.escape(NPY_MAGIC),
    FileFormat.PARQUET: PARQUET_MAGIC,
    FileFormat.WORKBOOK: b"|".join(WORKBOOK_MAGICS),
    FileFormat.WAV: rb"(?s:(RIFF|RIFX|RF64)....WAVE)",
}
TEXT_SIGNATURES = {
    FileFormat.XES: XML_PROLOG + r"<(\w+:)?log(\s*/?>|\s[^>]*>)",
    FileFormat.TS: COMMENT_LINES + r"(?i:@(problemname|timestamps|univariate|classlabel)\s)",
    FileFormat.FASTQ: r"@.*\n([A-Za-z.*-]+\n)+\+",
    FileFormat.JSONL: r'\[?\s*\{\s*"',
}
JSON_ARRAY_PATTERN = re.compile(  # Opening brackets, then a scalar; or objects in nested arrays.
    r'\[[][\s,]*("|(-?\d[\d.eE+-]*|null|true|false|NaN)\s*[],]|$)|\[\s*\[[][\s,]*\{'
)
SUFFIX_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), FileFormat.CSV),
    **dict.fromkeys((".jsonl", ".ndjson"), FileFormat.JSONL),
    **dict.fromkeys((".fastq", ".fq"), FileFormat.FASTQ),
    ".json": FileFormat.JSON,
    ".xes": FileFormat.XES,
}
FASTA_SUFFIXES = (".fa", ".fasta", ".fna", ".faa")

YAML_SIGNATURES = (
    r"%YAML |---\n(- |[\w-]+:\s)|([\w-]+: .*\n)*+[\w-]+:\n- ",
    r"((?P<key>[^\W\d][\w-]*+):( .*)?\n(?!(.*\n)*?(?P=key):)(#.*\n)*+){2,}+\Z",  # Distinct keys.
    # Items. A symbol "-" would also occur elsewhere, and before a Unix time it is a log's field.
    r"(- (?!\d{10}|.*(?<!\S)-\s).*\n(#.*\n)*+){2,}+\Z",
)

# Name: signature, and the format to convert to. A signature in bytes matches the undecoded input.
UNSUPPORTED_FORMATS: dict[str, tuple[bytes | str, str]] = {
    "a MATLAB MAT file": (rb"MATLAB \d\.\d MAT-file", "CSV or .npy"),
    "HDF5": (rb"\x89HDF\r\n", "CSV or .npy"),
    "NetCDF": (rb"CDF[\x01\x02\x05]", "CSV or .npy"),
    "EDF or BDF": (rb"(0 {7}|\xffBIOSEMI)[ -~]{160}(\d\d\.\d\d\.\d\d){2}", "CSV or .npy"),
    "a Python pickle": (rb"\x80([\x04\x05]\x95|[\x02\x03][]}(c])|\([ld]p\d\n", "CSV or .npy"),
    "R data": (rb"RD[AX][23]\n|X\n\0\0\0[\x02\x03]", "CSV"),
    "an SPSS file": (rb"\$FL[23]@", "CSV"),
    "a Stata file": (rb"<stata_dta>", "CSV"),
    "Arrow or Feather": (rb"ARROW1\0|FEA1\0", "Parquet"),
    "Avro": (rb"Obj\x01", "Parquet"),
    "an SQLite database": (rb"SQLite format 3\0", "CSV"),
    "BAM, CRAM or BCF": (rb"BAM\x01|CRAM[\x02\x03]|BCF\x02", "FASTA"),
    "MIDI": (rb"MThd\0", "CSV"),
    "FLAC, Ogg, MP3 or AIFF audio": (rb"fLaC[\0\x80]|OggS\0|ID3[\2-\4]|(?s:FORM....AIF)", "WAV"),
    "a PNG, JPEG or GIF image": (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", ".npy"),
    "PDF": (rb"%PDF-\d", "plain text"),
    "RTF": (r"\{\\rtf", "plain text"),
    "a Markdown code block": (r"```", "plain text, without the lines of backticks"),
    "ARFF": (COMMENT_LINES + r"(?i:@relation\s)", "CSV"),
    "GenBank": (r"LOCUS\s+\S+\s+\d+ (bp|aa)\b|LOCUS .*\n(DEFINITION|ACCESSION|ORIGIN)", "FASTA"),
    "EMBL or UniProt": (r"ID   \S.*\n(XX|[A-Z]{2}   )", "FASTA"),
    "a Clustal alignment": (r"CLUSTAL[ W].*(?i:alignment|\d)|MUSCLE \(\d", "FASTA"),
    "a Stockholm alignment": (r"# STOCKHOLM \d", "FASTA"),
    "NEXUS": (r"(?i:#NEXUS\b)", "FASTA"),
    "a PHYLIP alignment": (r"\d+[ \t]+\d+\n[^\W\d]\S*[ \t]+[A-Za-z?*-]{4,}[A-Z ?*-]*\n", "FASTA"),
    "SAM": (r"@(HD\tVN|SQ\tSN|RG\tID|PG\tID):|\S+\t\d+\t\S+\t\d+\t\d+\t(\d+[MIDNS])+\t", "FASTA"),
    "VCF": (r"##fileformat=VCF", "CSV"),
    "GFF or GTF": (r"##gff-version|(#.*\n)*+(\S+\t){3}\d+\t\d+\t\S+\t[-+.]\t[012.]\t", "CSV"),
    "a PDB structure": (r"HEADER {4}.*\d\d-[A-Z]{3}-\d\d", "FASTA"),
    "a Praat TextGrid": (r'File type = "ooTextFile', "CSV"),
    "WebVTT or SubRip": (r"WEBVTT\b|\d+\n[\d:,]+ --> \d", "CSV"),
    "a Newick tree": (r"\(+[\w.]+(:[\d.e-]+)?,\S*\)[\w.:]*;\n", "CSV"),
    "SPMF": (r"([@#%].*\n)*+(((\d+ )++-1 )+-2\n){2}", "words without -1 and -2"),
    "LIBSVM": (r"[-+]?\d+ 1:[-\d.e]+ 2:[-\d.e]+ 3:", "CSV"),
    "Graphviz DOT": (r"(//.*\n)*+(strict )?(di)?graph( +\w+)? *\{\n", "CSV"),
    "TOML or INI": (r"([#;].*\n)*+\[[\w. -]+\]\n[\w.-]+ ?= ?\S", "CSV"),
    "Matrix Market": (r"%%MatrixMarket", "CSV or .npy"),
    "a Python or NumPy list": (r"\[+('[^'\n]*'[], ]|[-\d. ]+\d\.? +[-\d. ]+\]+\n)", "JSON"),
    "HTML": (r"(?i:<!DOCTYPE html|<html\b)", "CSV"),
    "XML": (r"<\?xml|<!DOCTYPE|<!--|<[\w:]+\s+[\w:]+=[\"']|<(\w+)>\s*<(\w+)\b[^>]*>.*</\2>", "CSV"),
    "YAML": (rf"(#.*\n)*+({'|'.join(YAML_SIGNATURES)})", "JSON or CSV"),
}
UNSUPPORTED_SUFFIXES = {
    **dict.fromkeys((".yaml", ".yml"), "YAML"),
    **dict.fromkeys((".html", ".htm"), "HTML"),
    **dict.fromkeys((".phy", ".phylip"), "a PHYLIP alignment"),
    **dict.fromkeys((".pkl", ".pickle"), "a Python pickle"),
    **dict.fromkeys((".gb", ".gbk", ".gbff"), "GenBank"),
    ".arff": "ARFF",
    ".toml": "TOML or INI",
    ".xml": "XML",
    ".sam": "SAM",
}


def detect_format(
    head: bytes, suffix: str, user_options: ReadOptions, schema: ReferenceSchema
) -> FileFormat:
    """Identify a format from the options, the decompressed first bytes and the file's suffix.

    Only the first `HEAD_SIZE` bytes of `head` count. Raise `InputError` for an unsupported format.
    """
    head = head[:HEAD_SIZE]
    if user_options.pattern is not None:
        return FileFormat.LOG
    if (user_options.symbols or schema.read_options.symbols) == "bytes":
        return FileFormat.BYTES
    _reject_unsupported_format(head)
    for file_format, signature in BINARY_SIGNATURES.items():
        if re.match(signature, head):
            return file_format
    if suffix == ".parquet":
        return FileFormat.PARQUET
    lines = _decode_head_lines(head)
    if lines[0].startswith(SAMPLE_RECORD_PREFIX) and user_options.format in (None, "jsonl"):
        return FileFormat.JSON
    if schema.resolve_pattern(user_options) is not None:
        return FileFormat.LOG
    requested_format = user_options.format or schema.read_options.format
    if requested_format in ("json", "jsonl"):
        return FileFormat.JSON if _is_json_array(lines) else FileFormat.JSONL
    if requested_format:
        return FileFormat(requested_format)
    return _detect_text_format(lines, suffix, user_options)


def _decode_head_lines(head: bytes) -> list[str]:
    """Return at least one line. Signatures are ASCII, so undecodable bytes do not matter."""
    text = head.decode(json.detect_encoding(head), "ignore").replace("\r", "\n")
    is_complete = len(head) < HEAD_SIZE
    return get_head_lines((text + "\n" * is_complete).encode()) or [""]


def _detect_text_format(lines: list[str], suffix: str, user_options: ReadOptions) -> FileFormat:
    # Truncation bounds the time of each match.
    prefix = "".join(f"{line[:SIGNATURE_LINE_LENGTH]}\n" for line in lines)
    if parse_saved_kind(prefix.encode()) is not None and not user_options.symbols:
        raise InputError("The input is a saved model, but data was expected.")
    for file_format, signature in TEXT_SIGNATURES.items():
        if re.match(signature, prefix):
            return file_format
    if _is_json_array(lines):
        return FileFormat.JSON
    if suffix != ".xes":
        _reject_unsupported_format(prefix, suffix)
    if not user_options.table_options:
        if _is_fasta(lines, suffix):
            return FileFormat.FASTA
        if _is_abbadingo(lines):
            return FileFormat.ABBADINGO
    return SUFFIX_FORMATS.get(suffix, FileFormat.LINES)


def _reject_unsupported_format(head: bytes | str, suffix: str = "") -> None:
    """Raise if `head` matches a signature of its own type, or `suffix` names such a format."""
    for name, (signature, target_format) in UNSUPPORTED_FORMATS.items():
        is_match = type(signature) is type(head) and re.match(signature, head)  # type: ignore[arg-type]
        if is_match or UNSUPPORTED_SUFFIXES.get(suffix) == name:
            raise InputError(
                f"The input is {name}, which is not supported: convert it to {target_format}."
            )


def _is_json_array(lines: list[str]) -> bool:
    start = " ".join(line[:SIGNATURE_LINE_LENGTH] for line in lines[:5])
    return bool(JSON_ARRAY_PATTERN.match(start)) and (
        len(lines) == 1 or lines[0].endswith(("[", "]", ","))
    )


def _is_fasta(lines: list[str], suffix: str) -> bool:
    title, *other_lines = [line for line in lines if not line.startswith((";", "#"))] or [""]
    sequence_line = next((line for line in other_lines if not line.startswith(">")), "")
    if suffix in FASTA_SUFFIXES:
        return any(">" in line for line in lines)
    return title.startswith(">") and bool(re.match(r"[\w*.-]", sequence_line))


def _is_abbadingo(lines: list[str]) -> bool:
    """Check for a header of two counts, and a correct length field in nearly every other line."""
    if not re.fullmatch(r"\d+\s+\d+", lines[0]) or len(lines) < 2:
        return False
    rows = [line.split() for line in lines[1:]]
    n_valid = max(sum(row[i : i + 1] == [str(len(row) - i - 1)] for row in rows) for i in (0, 1))
    return n_valid >= len(rows) - (len(rows) + 5) // 10
