"""Compare the classifier's accuracy and CPU time with MiniRocket and MultiRocket-Hydra (aeon).

    python benchmarks/classification.py [DATA]

It needs `pip install aeon torch`. Without DATA only generated data and aeon's own sets are used.
DATA is a directory with bearings/*.npy (a recording for each condition) and ucr/ (PigCVP_TRAIN and
PigCVP_TEST). Every tool runs on one thread, and times exclude compilation.
"""

import os
import sys
import time
from pathlib import Path

os.environ |= dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")

import numpy as np
from aeon import datasets
from aeon.classification.convolution_based import MiniRocketClassifier, MultiRocketHydraClassifier
from measuring import measure_peak_bytes, print_table, time_call
from scipy.signal import lfilter, resample
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import pfsa

RNG = np.random.default_rng(0)
CLASSIFIERS = {
    "pfsa": pfsa.Classifier(),
    "MiniRocket": MiniRocketClassifier(random_state=0),
    "MultiRocket-Hydra": MultiRocketHydraClassifier(random_state=0),
}
BEARING_WINDOW = 256
BEARING_WINDOWS_PER_HALF = 234


def measure_classifier(classifier, train, train_labels, test, test_labels):
    """Return the accuracy, and the CPU seconds to fit and to score."""
    return time_call(
        lambda: clone(classifier).fit(train, train_labels).score(test, test_labels),
        clock=time.process_time,
    )


def generate_pitches(n_examples, n_classes, pitch_range):
    """Generate resonant noise whose frequency depends on the class; return it and the labels."""
    labels = np.arange(n_examples) % n_classes
    denominators = ([1, -1.8 * np.cos(0.5 + pitch_range * x / n_classes), 0.81] for x in labels)
    return np.array([lfilter([1], x, RNG.normal(size=256)) for x in denominators]), labels


def iter_datasets(data_directory):
    yield "generated pitches", *generate_pitches(200, 4, 0.4), *generate_pitches(200, 4, 0.4)
    for name in "arrow_head", "italy_power_demand", "basic_motions":
        load_split = getattr(datasets, f"load_{name}")
        yield name.title().replace("_", ""), *load_split(split="train"), *load_split(split="test")
    yield "GunPoint", *datasets.load_gunpoint("train"), *datasets.load_gunpoint("test")
    if data_directory:
        train = np.loadtxt(next(data_directory.glob("ucr/PigCVP_TRAIN*")))
        test = np.loadtxt(next(data_directory.glob("ucr/PigCVP_TEST*")))
        yield "PigCVP", train[:, 1:], train[:, 0], test[:, 1:], test[:, 0]


def compare_with_rockets(data_directory):
    _, *peer_names = CLASSIFIERS
    yield "Data", *CLASSIFIERS, "pfsa, CPU s", *(f"Of {name}'s time" for name in peer_names)
    for name, *splits in iter_datasets(data_directory):
        results = (measure_classifier(classifier, *splits) for classifier in CLASSIFIERS.values())
        accuracies, (seconds, *peer_seconds) = zip(*results, strict=True)
        ratios = (f"{seconds / x:.3f}" for x in peer_seconds)
        yield name, *(f"{x:.3f}" for x in accuracies), f"{seconds:.2f}", *ratios


def generate_perturbed_sequences(machine, n_classes, n_per_class):
    """Sample classes that share the transitions of `machine`, with other probabilities."""
    sequences = []
    for _ in range(n_classes):
        weights = machine.probabilities * RNG.lognormal(0, 0.5, machine.probabilities.shape)
        source = pfsa.PFSA(machine.transitions, weights / weights.sum(1, keepdims=True))
        sequences.append(source.sample(100 * n_per_class).reshape(n_per_class, 100))
    return np.concatenate(sequences), np.arange(n_classes).repeat(n_per_class)


def compare_with_tf_idf():
    yield "Three classes of 40 sequences", "pfsa", "TF-IDF with a linear SVM", "pfsa, CPU s"
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True)
    for n_states, n_symbols in (8, 2), (8, 4):
        machine = pfsa.random_machine(n_states, n_symbols)
        sequences, labels = generate_perturbed_sequences(machine, n_classes=3, n_per_class=200)
        texts = np.array(["".join(map(str, sequence)) for sequence in sequences])
        is_train = np.arange(len(labels)) % 200 < 40
        splits = [x for mask in (is_train, ~is_train) for x in (texts[mask], labels[mask])]
        accuracy, seconds = measure_classifier(pfsa.Classifier(), *splits)
        peer_accuracy, _ = measure_classifier(make_pipeline(vectorizer, LinearSVC()), *splits)
        name = f"{n_states} states, {n_symbols} symbols"
        yield name, f"{accuracy:.3f}", f"{peer_accuracy:.3f}", f"{seconds:.1f}"


def measure_scaling():
    yield "Examples", "Classes", "CPU s", "Peak MB"
    for n_examples, n_classes in (500, 10), (5000, 100):
        splits = 2 * generate_pitches(n_examples, n_classes, 2.0)
        _, seconds = measure_classifier(pfsa.Classifier(), *splits)
        peak_bytes = measure_peak_bytes(lambda x=splits: measure_classifier(pfsa.Classifier(), *x))
        yield f"{n_examples:,}", n_classes, f"{seconds:.2f}", f"{peak_bytes / 1e6:.0f}"


def measure_speed_robustness(data_directory, n_windows=200):
    """Train on the first half of each recording, and test on the resampled second half."""
    yield "Bearings at 3 times the gain, speed", "Accuracy"
    length = 2 * BEARING_WINDOWS_PER_HALF * BEARING_WINDOW
    paths = sorted(data_directory.glob("bearings/*.npy"))
    train, test = np.split(np.array([np.load(path)[:length] for path in paths], float), 2, axis=1)
    classes = np.arange(len(paths))
    windows = train.reshape(-1, BEARING_WINDOW)
    classifier = pfsa.Classifier().fit(windows, classes.repeat(BEARING_WINDOWS_PER_HALF))
    for speed in 0.95, 0.97, 1.0, 1.03, 1.05:
        resampled = 3 * resample(test, round(test.shape[1] / speed), axis=1)
        windows = resampled[:, : n_windows * BEARING_WINDOW].reshape(-1, BEARING_WINDOW)
        yield speed, f"{classifier.score(windows, classes.repeat(n_windows)):.3f}"


def compile_kernels():
    signals, labels = generate_pitches(8, 2, 1.0)
    for classifier in CLASSIFIERS.values():
        for examples in signals, signals.reshape(8, 2, -1):
            measure_classifier(classifier, examples, labels, examples, labels)
    pfsa.learn(pfsa.random_machine(8).sample(2000))


def main(data_directory):
    compile_kernels()
    tables = [compare_with_rockets(data_directory), compare_with_tf_idf(), measure_scaling()]
    if data_directory:
        tables.append(measure_speed_robustness(data_directory))
    for rows in tables:
        print_table(next(rows), rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
