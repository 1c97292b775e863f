"""Simulate the coverage of the intervals, the goodness-of-fit test's error rates and `data_needed`.

Usage: python benchmarks/trust.py [intervals] [alphabets] [subjects] [check] [data_needed]
                                  [stability]
"""

import numpy as np
from measuring import print_selected_tables

import pfsa

ALPHA = 0.05
SOURCES = {name: pfsa.process(name) for name in ("H", "even", "RRXOR", "parity", "mod 3")}
SOURCES |= {
    f"{n_states}x{n_symbols}": pfsa.random_machine(n_states, n_symbols, seed=1)
    for n_states, n_symbols in [(4, 2), (6, 3), (12, 4)]
}


def measure_intervals(n_runs=400, length=3000):
    yield "Process", "Probabilities covered", "Entropy rate covered"
    for name, source in SOURCES.items():
        coverages = []
        is_rate_covered = []
        for seed in range(n_runs):
            model = source.refit(source.sample(length, seed=seed))
            coverages.append(compute_coverage(source, *model.intervals()))
            low, high = model.entropy_rate_interval()
            is_rate_covered.append(low <= source.entropy_rate() <= high)
        yield name, f"{np.mean(coverages):.1%}", f"{np.mean(is_rate_covered):.1%}"


def measure_alphabets(n_runs=200):
    yield "Distribution", "Symbols", "Entropy rate covered", "Median width, bits"
    ranks = np.arange(1.0, 10_001)
    distributions = {
        "Zipf 2 on 20": ranks[:20] ** -2,
        "Zipf 1 on 1,000": 1 / ranks[:1000],
        "Zipf 1.5 on 10,000": ranks**-1.5,
        "Uniform on 1,000": np.ones(1000),
        "Geometric 0.98": 0.98 ** ranks[:2000],
    }
    rng = np.random.default_rng(0)
    for name, weights in distributions.items():
        probabilities = weights / weights.sum()
        entropy = -probabilities @ np.log2(probabilities)
        for length in 300, 3000:
            samples = rng.choice(len(weights), (n_runs, length), p=probabilities)
            low, high = np.transpose([pfsa.dmarkov(x, 0).entropy_rate_interval() for x in samples])
            coverage = np.mean((low <= entropy) & (entropy <= high))
            yield name, f"{length:,}", f"{coverage:.1%}", f"{np.median(high - low):.2f}"


def measure_subjects(n_runs=200, n_subjects=8, length=1000):
    yield "Subjects' shifts", "Covered by symbol", "Covered by sequence"
    source = SOURCES["H"]
    rng = np.random.default_rng(0)
    for shift_std in 0, 0.03, 0.06:
        coverages = []
        for _ in range(n_runs):
            shifts = shift_std * rng.normal(size=(n_subjects, source.n_states))
            one_probabilities = (source.probabilities[:, 1] + shifts).clip(0.01, 0.99)
            subjects = (pfsa.PFSA(source.transitions, np.c_[1 - p, p]) for p in one_probabilities)
            data = [subject.sample(length, seed=int(rng.integers(1 << 32))) for subject in subjects]
            model = source.refit(data)
            by_symbol = compute_coverage(source, *model.intervals())
            by_sequence = compute_coverage(source, *model.intervals(data=data))
            coverages.append([by_symbol, by_sequence])
        yield shift_std, *(f"{coverage:.1%}" for coverage in np.mean(coverages, axis=0))


def measure_check(n_runs=200, length=10_000):
    yield "Process", "True machine rejected", "Refitted machine rejected"
    for name, source in SOURCES.items():
        samples = (source.sample(length, seed=seed) for seed in range(n_runs))
        yield name, *format_rejection_rates(source, samples)
    for name in "H", "RRXOR":
        streams = (SOURCES[name].sample(4 * length, seed=seed) for seed in range(n_runs))
        samples = (stream.reshape(-1, 40)[:, :10] for stream in streams)
        yield f"{name}, in sequences of 10 symbols", *format_rejection_rates(SOURCES[name], samples)
    samples = (SOURCES["H"].sample(30_000, seed=seed) for seed in range(n_runs))
    power = np.mean([pfsa.dmarkov(x, 2).check(x).p_value < ALPHA for x in samples])
    yield "A chain of order 2 on 30,000 symbols of H", "-", f"{power:.1%}"


def measure_data_needed(n_runs=20):
    yield "Process", "Symbols needed", "Found from those", "Found from a tenth"
    for name, source in SOURCES.items():
        required_length = pfsa.data_needed(source)
        recovery_rates = []
        for length in required_length, required_length // 10:
            models = (pfsa.learn(source.sample(length, seed=seed)) for seed in range(n_runs))
            recovery_rates.append(np.mean([is_isomorphic(source, model) for model in models]))
        yield name, f"{required_length:,}", *(f"{rate:.0%}" for rate in recovery_rates)


def measure_stability(n_runs=4):
    """Average the recurrence of the true states at three lengths, and of an oversized chain's."""
    yield "Process", "From 4 times the symbols needed", "From those", "From a tenth", "Order 4"
    for name in "H", "4x2", "6x3":
        source = SOURCES[name]
        required_length = pfsa.data_needed(source)
        cells = []
        for factor, model in (4, source), (1, source), (0.1, source), (4, None):
            recurrences = []
            for seed in range(n_runs):
                data = source.sample(int(factor * required_length), seed=seed)
                assessed = model or pfsa.dmarkov(data, 4)
                stability = pfsa.estimate_stability(assessed, data, n_subsamples=4, seed=seed)
                recurrences.extend(stability.state_recurrence)
            cells.append(f"{np.nanmean(recurrences):.0%}")
        yield name, *cells


def format_rejection_rates(source, samples):
    """Return the rejection rates of the true machine and of the refitted one."""
    p_values = [[model.check(x).p_value for model in (source, source.refit(x))] for x in samples]
    return [f"{rate:.1%}" for rate in np.mean(np.array(p_values) < ALPHA, axis=0)]


def compute_coverage(source, low, high):
    """Return the fraction of the probabilities other than 0 and 1 that their intervals contain."""
    expected = source.probabilities
    is_covered = (low <= expected) & (expected <= high)
    return is_covered[(expected > 0) & (expected < 1)].mean()


def is_isomorphic(source, model):
    """Return whether `model` has the transitions of `source`, up to the numbering of states."""
    expected = np.where(source.probabilities > 0, source.transitions, -1)
    if model.transitions.shape != expected.shape:
        return False
    for initial_state in range(model.n_states):
        mapping = np.full(model.n_states + 1, -1)  # The last entry maps -1 to itself.
        mapping[0] = initial_state
        for _ in range(model.n_states):
            states, symbols = np.nonzero((mapping[:-1, None] >= 0) & (expected >= 0))
            targets = expected[states, symbols]
            is_unmapped = mapping[targets] < 0
            mapping[targets[is_unmapped]] = model.transitions[mapping[states], symbols][is_unmapped]
        is_bijective = len(set(mapping)) == len(mapping)
        if is_bijective and (mapping[expected] == model.transitions[mapping[:-1]]).all():
            return True
    return False


if __name__ == "__main__":
    print_selected_tables(
        measure_intervals,
        measure_alphabets,
        measure_subjects,
        measure_check,
        measure_data_needed,
        measure_stability,
    )
