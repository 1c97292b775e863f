import pytest

import pfsa


@pytest.fixture
def saved(tmp_path):
    """Return a function that writes text or bytes to a file and returns its path."""

    def write_file(content, name="data.txt"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def read(saved):
    """Return a function that reads file content as a list of lists."""

    def read_sequences(content, name="data.txt", **options):
        return [sequence.tolist() for sequence in pfsa.read(saved(content, name), **options)]

    return read_sequences
