"""Define how each file in `saved/` was built, and the query whose results are recorded for it.

`python tests/saved_kinds.py` writes the missing files, with their results. The existing files
represent users' files: never regenerate them to make a test pass.
"""

from pathlib import Path

import numpy as np
from event_logs import generate_log, read_log
from signal_generators import generate_checksum_sequences
from small_machines import TRACE_MACHINE

import pfsa

SAVED_DIRECTORY = Path(__file__).with_name("saved")
H = pfsa.process("H")
H_WITH_START_STATE = pfsa.PFSA(H.transitions, H.probabilities, start=1)

# The queries use no random numbers, since a generator may change between releases of NumPy.
BITS = [0, 1, 1, 0, 0, 1, 0, 1, 1, 1, None, 1, 0, 0, 0, 1]
WORDS = ["", "a", "bbaa", "ab", "aaaaaaab"]
WAVE = np.sin(0.7 * np.arange(120))
CHIRP = np.sin(0.7 * np.arange(120) + 0.002 * np.arange(120) ** 2)


def add_noise(signal, seed=0):
    return signal + 0.2 * np.random.default_rng(seed).normal(size=len(signal))


def generate_long_wave():
    return add_noise(np.sin(0.7 * np.arange(1500)))


def compute_word_surprisals(model):
    return np.concatenate([model.surprise(word) for word in WORDS])


def fit_classifier():
    examples = [add_noise(wave[:24], seed) for seed in range(4) for wave in (WAVE, CHIRP[50:])]
    return pfsa.Classifier().fit(examples, ["steady", "bent"] * 4)


def build_ensemble_with_hmm():
    data = H.sample(300)
    machine = pfsa.dmarkov(data, history=1)
    return pfsa.Ensemble(machine, [], np.array([0.4, 0.6]), 0.01, pfsa.learn_hmm(data, 2))


def score_simultaneous_events(detector):
    events = ["submit", "check", "revise", "check", "revise", "check", "approve"]
    watch = detector.watch()
    watch.update([0] * len(events), events, times=[0] * len(events))
    return [detector.threshold_, watch.end()[0].score]


def fit_mixed_classifier():
    """Fit one with a numeric channel and with the machines of a categorical channel."""
    labels = np.arange(48) % 2
    sequences = generate_checksum_sequences(np.random.default_rng(0), labels)
    examples = [[add_noise(WAVE[:6], seed), symbols] for seed, symbols in enumerate(sequences)]
    return pfsa.Classifier().fit(examples, labels)


def learn_delayed_copy():
    source = H.sample(1000)
    return pfsa.learn_conditional([np.roll(source, 2), source], 0, lags=3)


# Maps a file name to the function that builds the object and the function that queries it.
KINDS = {
    "by_hand": (lambda: pfsa.PFSA(H.transitions, H.probabilities), lambda x: x.surprise(BITS)),
    "stream": (lambda: pfsa.learn(H.sample(10_000)), lambda x: x.surprise(BITS)),
    "started_streams": (
        lambda: pfsa.learn([H_WITH_START_STATE.sample(50, seed=seed) for seed in range(200)]),
        lambda x: x.surprise(BITS),
    ),
    "traces": (
        lambda: pfsa.crissis(TRACE_MACHINE.sample(500), traces=True),
        compute_word_surprisals,
    ),
    "bins": (
        lambda: pfsa.dmarkov(generate_long_wave(), 2, bins=pfsa.Quantizer(3, differences=1)),
        lambda x: x.surprise(CHIRP[:16]),
    ),
    "hmm": (
        lambda: pfsa.HMM([[0.9, 0.1], [0.2, 0.8]], [[0.7, 0.3], [0.1, 0.9]]),
        lambda x: x.surprise(BITS),
    ),
    "trace_hmm": (
        lambda: pfsa.learn_hmm(TRACE_MACHINE.sample(100), 2, traces=True),
        compute_word_surprisals,
    ),
    "mealy": (
        lambda: pfsa.Mealy([[0, 1], [1, 0]], [[0, 0], [1, 0]]),
        lambda x: x.run(BITS[:10]),
    ),
    "predictor": (
        lambda: pfsa.Predictor([[0, 1], [0, 2], [1, 2]], guess=[0, 0, 1]),
        lambda x: x.predict(BITS),
    ),
    "summary": (
        lambda: pfsa.summarise(H.sample(1000), 4),
        lambda x: [x.ngram_counts.count(word) for word in ("0", "01", "110", "0010")],
    ),
    "quantizer": (
        lambda: pfsa.Quantizer(4).fit(generate_long_wave()),
        lambda x: x.transform(CHIRP[:16]),
    ),
    "conditional": (learn_delayed_copy, lambda x: x.surprise([BITS[:8], BITS[2:10]])),
    "classifier": (
        fit_classifier,
        lambda x: x.predict_proba([WAVE[:24], CHIRP[20:44], CHIRP[50:74]]),
    ),
    "classifier_2": (
        fit_mixed_classifier,
        lambda x: x.predict_proba([[WAVE[:8], [2, 1, 0, 3]], [CHIRP[:20], [3, 1, 1, 3, 0]]]),
    ),
    "trace_detector": (
        lambda: pfsa.AnomalyDetector(traces=True).fit(TRACE_MACHINE.sample(200)),
        lambda x: [x.threshold_, *x.anomaly_score(WORDS)],
    ),
    "trace_detector_2": (
        lambda: pfsa.AnomalyDetector(traces=True).fit(TRACE_MACHINE.sample(200)),
        lambda x: [x.threshold_, *x.anomaly_score([*WORDS, "b" * 99])],
    ),
    "timed_trace_detector": (
        lambda: pfsa.AnomalyDetector(traces=True).fit(read_log(generate_log(100))),
        score_simultaneous_events,
    ),
    "recording_detector": (
        lambda: pfsa.AnomalyDetector().fit(generate_long_wave()[:300]),
        lambda x: [x.threshold_, *x.profile(CHIRP)[::10]],
    ),
    "recording_detector_2": (
        lambda: pfsa.AnomalyDetector(per=1000).fit(generate_long_wave()[:300]),
        lambda x: [x.threshold_, *x.profile(CHIRP)[::10].round(2)],
    ),
    "timed_machine": (
        lambda: pfsa.dmarkov(read_log(generate_log(100)), 1),
        lambda x: [
            *x.delays.total,
            *np.ravel(x.predict_remaining_time_interval(["submit", "check"], [0, 3600])),
        ],
    ),
    "ensemble": (lambda: pfsa.learn_ensemble(H.sample(60)), lambda x: x.surprise(BITS)),
    "ensemble_with_hmm": (build_ensemble_with_hmm, lambda x: x.surprise(BITS)),
    "trace_ensemble": (
        lambda: pfsa.learn_ensemble(TRACE_MACHINE.sample(100), traces=True),
        compute_word_surprisals,
    ),
}


def compute_results(name):
    """Load the saved file, and return the results of its query as a flat array."""
    _, run_query = KINDS[name]
    return np.array(run_query(pfsa.load(SAVED_DIRECTORY / f"{name}.json")), float).ravel()


if __name__ == "__main__":
    for name, (build_object, _) in KINDS.items():
        path = SAVED_DIRECTORY / f"{name}.json"
        if not path.exists():
            build_object().save(path)
            path.with_suffix(".txt").write_text(
                "".join(f"{x:.12g}\n" for x in compute_results(name))
            )
