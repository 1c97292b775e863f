import numpy as np

from pfsa.multichannel.examples import Channel, ChannelValues
from pfsa.multichannel.lagged_features import DiscretizedChannel, LaggedNgramSpec, NgramExtractor
from pfsa.sequences.symbol_table import SymbolTable


def test_extract_ngrams_matches_reference(rng):
    lengths = np.array([30, 2, 0, 9])
    examples = [rng.integers(-1, 3, length).tolist() for length in lengths]
    expected = []
    for codes in examples:
        for t in range(len(codes)):
            digits = (codes[t - 4], codes[t - 1], codes[t]) if t >= 4 else (-1,)
            expected.append(-1 if -1 in digits else 9 * digits[0] + 3 * digits[1] + digits[2])
    channel = Channel(0, SymbolTable(("a", "b")))
    channel_values = ChannelValues(np.concatenate(examples).astype(int), lengths)
    spec = LaggedNgramSpec.from_delays(DiscretizedChannel(channel), 1, 4)
    assert NgramExtractor([channel], [channel_values]).extract_ngrams(spec).tolist() == expected
