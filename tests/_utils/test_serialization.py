import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import pfsa
from pfsa._utils.serialization import write_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")


@pytest.fixture
def existing_file(tmp_path):
    path = tmp_path / "model.json"
    path.write_bytes(b"old")
    return path


@pytest.mark.parametrize("failing_function", ["os.fsync", "pathlib.Path.replace"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt("Ctrl-C")])
def test_failed_save_keeps_existing_file_and_removes_temp_file(
    existing_file, failing_function, error, monkeypatch
):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(failing_function, raise_error)
    with pytest.raises(type(error), match=r"No space|Ctrl-C"):
        pfsa.process("H").save(existing_file)
    assert [(path, path.read_bytes()) for path in existing_file.parent.iterdir()] == [
        (existing_file, b"old")
    ]


def test_unserializable_model_keeps_existing_file(existing_file):
    model = pfsa.process("H")
    model.origin = {"weight": float("nan")}
    with pytest.raises(ValueError, match="JSON"):
        model.save(existing_file)
    assert existing_file.read_bytes() == b"old"


def test_write_atomically_reports_target_path_in_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        write_atomically(tmp_path / "absent" / "model.json", b"new")


@posix_only
def test_write_atomically_preserves_symlink_and_permissions(existing_file):
    existing_file.chmod(0o600)
    link = existing_file.with_name("latest.json")
    link.symlink_to(existing_file)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert existing_file.read_bytes() == b"new"
    assert stat.S_IMODE(existing_file.stat().st_mode) == 0o600


@posix_only
def test_write_atomically_writes_to_pipe_without_replacing_it(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read_bytes)
        write_atomically(pipe, b"new")
    assert received.result() == b"new"
    assert pipe.is_fifo()
