"""Time `find_segments` and `cluster_sequences` on generated data, at two sizes."""

import time

import numpy as np

import pfsa

N_SOURCES = 6
MEAN_SEGMENT_LENGTH = 25_000
SEQUENCE_LENGTH = 100


def benchmark_segments(n_symbols, rng):
    compositions = rng.dirichlet(np.full(4, 60), N_SOURCES)
    regimes = rng.integers(N_SOURCES, size=n_symbols // MEAN_SEGMENT_LENGTH)
    lengths = (MEAN_SEGMENT_LENGTH * rng.uniform(0.2, 1.8, len(regimes))).astype(int)
    pieces = [rng.choice(4, n, p=p) for n, p in zip(lengths, compositions[regimes], strict=True)]
    genome = np.concatenate(pieces, dtype=np.uint8, casting="unsafe")
    start = time.process_time()
    segments = pfsa.find_segments(genome)
    print(
        f"{len(genome):,} bases: {time.process_time() - start:.1f} CPU s,"
        f" {segments.n_regimes} of {len(set(regimes))} regimes,"
        f" {len(segments)} of {1 + np.count_nonzero(np.diff(regimes))} segments"
    )


def benchmark_clusters(n_symbols):
    n_members = n_symbols // N_SOURCES // SEQUENCE_LENGTH
    machines = [pfsa.random_machine(3, 4, seed=seed) for seed in range(N_SOURCES)]
    symbols = np.concatenate([machine.sample(n_members * SEQUENCE_LENGTH) for machine in machines])
    start = time.process_time()
    result = pfsa.cluster_sequences(symbols.reshape(-1, SEQUENCE_LENGTH))
    print(
        f"{len(result.labels):,} sequences: {time.process_time() - start:.1f} CPU s,"
        f" {result.n_clusters} of {N_SOURCES} clusters"
    )


if __name__ == "__main__":
    pfsa.find_segments("ab" * 200 + "cd" * 200)  # Loads the kernels.
    for size in (1_000_000, 5_000_000):
        benchmark_segments(size, np.random.default_rng(0))
        benchmark_clusters(size)
