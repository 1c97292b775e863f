import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd

import pytest

from pfsa import InputError
from pfsa.io import decompression, source
from pfsa.io.tail import tail_lines


def compress_zip(data, names=("export/events.txt",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._events.txt", b"\0")
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


def follow_lines(path, encoding=None):
    return [x for lines, _ in tail_lines(path, lambda: 1.0, encoding) for x in lines]


all_compressors = pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress, compress_zip]
)


@all_compressors
def test_compressed_file_is_read_and_followed(read, saved, compress):
    content = compress("é b\r\nb é\r\n".encode("utf-16"))
    assert read(content) == [["é", "b"], ["b", "é"]]
    assert follow_lines(saved(content)) == ["é b", "b é"]


@all_compressors
def test_truncated_compressed_file_is_rejected(read, compress):
    with pytest.raises(InputError, match="corrupt or truncated"):
        read(compress(b"ab" * 99)[:-6])


@all_compressors
def test_excessive_compression_ratio_is_rejected(read, monkeypatch, compress):
    monkeypatch.setattr(decompression, "RATIO_EXEMPT_BYTES", 1000)
    with pytest.raises(InputError, match="200 times its compressed size"):
        read(compress(b"a" * 1_000_000))


def test_zip_member_name_determines_format(read):
    assert read(compress_zip(b"event\nopen\nshut\n", ["log.csv"])) == [["open", "shut"]]
    with pytest.raises(InputError, match="1 file, not 2"):
        read(compress_zip(b"ab", ["a.txt", "b.txt"]))


@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        ("開始 終了", "shift_jis"),
        ("开始 结束", "gbk"),
        ("старт стоп", "cp1251"),
        ("open shut", "utf-16-le"),
    ],
)
def test_other_encoding_needs_encoding_option(read, saved, line, encoding):
    content = f"{line}\n{line}\n".encode(encoding)
    with pytest.raises(InputError, match="`encoding"):
        read(content)
    assert read(content, encoding=encoding) == [line.split()] * 2
    assert follow_lines(saved(content), encoding) == [line] * 2


def test_windows_1252_is_assumed_with_a_warning_and_encoding_overrides_it(read):
    with pytest.warns(UserWarning, match="as Windows-1252"):
        assert read("arrière prêt\n".encode("cp1252") * 2) == [["arrière", "prêt"]] * 2
    content = "počet řádek\n".encode("iso8859_2") * 2
    assert read(content, encoding="iso8859_2") == [["počet", "řádek"]] * 2


def test_invalid_byte_does_not_change_other_characters(read, saved):
    content = "schließen café\n".encode() + b"x caf\xc3\n"
    with pytest.raises(InputError, match="0xC3 in line 2"):
        read(content)
    with pytest.warns(UserWarning, match="replaced"):
        assert read(content, encoding="utf-8") == [["schließen", "café"], ["x", "caf\ufffd"]]
    with pytest.warns(UserWarning, match="replaced"):
        assert follow_lines(saved(content)) == ["schließen café", "x caf\ufffd"]


def test_log_line_over_limit_is_rejected(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE_BYTES", 4)
    assert read("open\nshut\n", pattern=r"(?P<event>\w+)") == [["open", "shut"]]
    with pytest.raises(InputError, match="Line 2 exceeds"):
        read("open\nclose\nshut\n", pattern=r"(?P<event>\w+)")


def test_markdown_fence_is_refused_by_name(read):
    with pytest.raises(InputError, match="Markdown code block"):
        read("```\nopen read\nopen shut\n```\n")
