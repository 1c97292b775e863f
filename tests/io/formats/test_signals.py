import io
import wave

import numpy as np
import pytest
from scipy.io import wavfile

import pfsa
from pfsa import InputError

TS_HEADER = "# toy\n@problemName toy\n@timeStamps false\n@classLabel true up down\n@data\n"


def encode_wav(samples, sample_size, n_channels=1):
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((n_channels, sample_size, 8000, 0, "NONE", ""))
        is_signed = sample_size > 1
        for sample in samples:
            file.writeframes(sample.to_bytes(sample_size, "little", signed=is_signed))
    return buffer.getvalue()


@pytest.mark.parametrize("sample_size", [1, 2, 3, 4])
def test_wav_gives_the_stored_samples(read, sample_size):
    limit = 1 << 8 * sample_size - 1
    samples = [0, 128, 255] if sample_size == 1 else [-limit, 1, limit - 1]
    assert read(encode_wav(samples, sample_size)) == [samples]


def test_wav_reads_floats(read):
    buffer = io.BytesIO()
    wavfile.write(buffer, 8000, np.array([0.5, -0.25], np.float32))
    assert read(buffer.getvalue()) == [[0.5, -0.25]]


def test_wav_channels_are_columns(saved, read):
    content = encode_wav([1, -1, 2, -2], 2, n_channels=2)
    channels = pfsa.read(saved(content)).channels
    assert {name: x.tolist() for name, x in channels.items()} == {"1": [1, 2], "2": [-1, -2]}
    assert read(content, column=2) == [[-1, -2]]


@pytest.mark.filterwarnings("ignore:Reached EOF")
@pytest.mark.parametrize("size", [12, 20, 30, 36, 40, 44])
def test_wav_without_samples_is_rejected(read, size):
    with pytest.raises(InputError, match="WAV"):
        read(encode_wav([1, 2], 2)[:size])


def test_ts_reads_labels_missing_values_and_unequal_lengths(saved):
    data = pfsa.read(saved(TS_HEADER + "1,?,3:4,5,NaN:up\n\n7,8:9,10:down\n"))
    assert data.labels.tolist() == ["up", "down"]
    assert data.lengths.tolist() == [3, 2]
    np.testing.assert_array_equal(data.channels["1"], [1, np.nan, 3, 7, 8])
    np.testing.assert_array_equal(data.channels["2"], [4, 5, np.nan, 9, 10])


def test_ts_without_labels_keeps_its_last_field(read):
    assert read("@problemName toy\n@classLabel false\n@data\n1,2\n3,4\n") == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TS_HEADER, "no series"),
        (TS_HEADER + "1,2:up\n1,2:3,4:up\n", "Series 2 has 2 channels"),
        (TS_HEADER + "1,x:up\n", "Series 1 has a non-numeric"),
        (TS_HEADER + "1,2:3:up\n", "different lengths"),
        ("@timeStamps true\n@data\n(0,1),(1,2)\n", "@timeStamps true"),
    ],
)
def test_invalid_ts_is_rejected(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
