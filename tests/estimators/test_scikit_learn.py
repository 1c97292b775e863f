"""Compatibility of the estimators with scikit-learn, and validation of their saved files."""

import json
import pickle
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from signal_generators import generate_job_trace, generate_two_pitch_examples
from sklearn.base import clone, is_classifier, is_outlier_detector
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import pfsa

ESTIMATORS = [
    (pfsa.Quantizer([-1, 1], differences=1), "transform"),
    (pfsa.Classifier(amplitude=True), "predict_proba"),
    (pfsa.AnomalyDetector(false_alarms=0.1), "decision_function"),
]

ANY_LENGTH = "Examples may have another length than in training."
OTHER_WORDING = "The input is refused with an InputError, in other words than the check requires."
ONE_SIGNAL = "A 1-D array is one signal."
TOO_FEW_SAMPLES = "The check trains on fewer than the detector's minimum of 64 samples."
NO_TRAINING_OUTLIERS = "The check expects outliers in the training data, which is taken as normal."
COMMON_FAILURES = {
    "check_dtype_object": "A dict among the values raises an InputError, not a TypeError.",
    "check_estimators_empty_data_messages": OTHER_WORDING,
    "check_n_features_in_after_fitting": ANY_LENGTH,
}
EXPECTED_FAILURES = {
    pfsa.Quantizer: {
        "check_fit1d": ONE_SIGNAL,
        "check_fit2d_predict1d": ONE_SIGNAL,
        "check_transformer_data_not_an_array": "A list of examples is transformed into a list.",
        "check_transformer_general": ANY_LENGTH,
    },
    pfsa.Classifier: {
        "check_classifiers_train": ANY_LENGTH,
        "check_fit2d_1feature": "An array of shape (n, 1) is one sequence, not n examples.",
        "check_fit2d_predict1d": OTHER_WORDING,
    },
    pfsa.AnomalyDetector: {
        "check_classifier_data_not_an_array": TOO_FEW_SAMPLES,
        "check_dict_unchanged": TOO_FEW_SAMPLES,
        "check_dont_overwrite_parameters": TOO_FEW_SAMPLES,
        "check_estimators_fit_returns_self": TOO_FEW_SAMPLES,
        "check_estimators_overwrite_params": TOO_FEW_SAMPLES,
        "check_f_contiguous_array_estimator": TOO_FEW_SAMPLES,
        "check_fit2d_1feature": TOO_FEW_SAMPLES,
        "check_fit2d_1sample": TOO_FEW_SAMPLES,
        "check_fit2d_predict1d": TOO_FEW_SAMPLES,
        "check_methods_sample_order_invariance": TOO_FEW_SAMPLES,
        "check_methods_subset_invariance": TOO_FEW_SAMPLES,
        "check_n_features_in_after_fitting": TOO_FEW_SAMPLES,
        "check_outliers_fit_predict": NO_TRAINING_OUTLIERS,
        "check_outliers_train": NO_TRAINING_OUTLIERS,
        "check_readonly_memmap_input": TOO_FEW_SAMPLES,
    },
}


@estimator_checks.parametrize_with_checks(
    [estimator_class() for estimator_class in EXPECTED_FAILURES],
    expected_failed_checks=lambda estimator: COMMON_FAILURES | EXPECTED_FAILURES[type(estimator)],
    xfail_strict=True,
)
def test_estimator_passes_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_quantizer_passes_output_check(check):
    check("Quantizer", pfsa.Quantizer())


@pytest.mark.parametrize(("estimator", "method"), ESTIMATORS)
def test_channels_are_matched_by_name_after_loading(estimator, method, rng, reloaded):
    signals, labels = generate_two_pitch_examples(rng)
    frames = [pd.DataFrame({"volts": x, "rpm": rng.normal(900, 50, len(x))}) for x in signals]
    fitted = reloaded(clone(estimator).fit(X=frames, y=labels))
    assert fitted.n_features_in_ == 2
    assert fitted.feature_names_in_.tolist() == ["volts", "rpm"]
    apply = getattr(fitted, method)
    np.testing.assert_equal(apply(X=[x[["rpm", "volts"]] for x in frames[:2]]), apply(frames[:2]))
    with pytest.raises(pfsa.InputError, match="amps"):
        apply([frames[0].rename(columns={"volts": "amps"})])
    with pytest.raises(pfsa.InputError, match="distinct name"):
        apply([frames[0][["volts", "volts"]]])


def test_time_steps_of_wide_frame_are_matched_by_name(rng, reloaded):
    signals, labels = generate_two_pitch_examples(rng)
    frame = pd.DataFrame(signals).add_prefix("t")
    classifier = reloaded(pfsa.Classifier().fit(frame, labels))
    assert classifier.feature_names_in_.tolist() == frame.columns.tolist()
    shuffled = frame[sorted(frame.columns)]
    assert np.array_equal(classifier.predict_proba(shuffled), classifier.predict_proba(signals))
    assert classifier.fit(signals, labels).n_features_in_ == signals.shape[1]
    assert not hasattr(classifier, "feature_names_in_")


def test_continuous_target_is_refused_but_recurring_fractions_are_classes(rng):
    signals, labels = generate_two_pitch_examples(rng)
    with pytest.raises(pfsa.InputError, match="continuous"):
        pfsa.Classifier().fit(signals, rng.normal(size=len(signals)).round(1))
    sizes = np.where(np.array(labels) == labels[0], 0.007, 0.014)
    assert pfsa.Classifier().fit(signals, sizes).score(signals, sizes) == 1


def test_dataset_cross_validates_with_its_labels_and_traces(rng):
    traces = [generate_job_trace(rng) for _ in range(30)]
    rows = [
        (case, event, case % 2)
        for case, trace in enumerate(traces)
        for event in (trace[::-1] if case % 2 else trace)
    ]
    frame = pd.DataFrame(rows, columns=["case", "event", "kind"])
    data = pfsa.read(frame, column="event", group_by="case", label="kind", traces=True)
    for y in data.labels, None:
        assert cross_val_score(pfsa.Classifier(), data, y, cv=2, error_score="raise").min() == 1
    assert cross_val_score(
        pfsa.AnomalyDetector(), data, cv=2, scoring=lambda fitted, _: fitted.symbol_table.traces * 1
    ).all()


def test_indexed_dataset_keeps_metadata_of_selected_sequences():
    frame = pd.DataFrame({"case": list("xxyzzz"), "event": list("abcabb"), "time": range(6)})
    data = pfsa.read(
        frame.assign(site=list("ppqrrr")), column="event", group_by="case", order_by="time"
    )
    subset = pickle.loads(pickle.dumps(data[[2, 0]]))
    assert [x.tolist() for x in subset] == [list("abb"), list("ab")]
    assert subset.ids.tolist() == ["z", "x"]
    assert subset.times.tolist() == [3, 4, 5, 0, 1]
    assert subset.column("site").tolist() == ["r", "p"]
    assert "alphabet of 2" in repr(subset)
    assert data[-2].tolist() == ["c"]
    assert data[1:].ids.tolist() == data[data.ids != "x"].ids.tolist() == ["y", "z"]


@pytest.mark.parametrize(("estimator", "method"), ESTIMATORS)
def test_cloned_pickled_and_saved_estimators_agree(estimator, method, rng, reloaded):
    signals, labels = generate_two_pitch_examples(rng)
    signals.flags.writeable = False
    fitted = clone(estimator).fit(signals, labels)
    expected = getattr(fitted, method)(signals)
    with pytest.raises(NotFittedError, match="has not been fitted"):
        getattr(clone(fitted), method)(signals)
    copies = (
        pickle.loads(pickle.dumps(fitted)),
        reloaded(fitted),
        clone(fitted).fit(signals, labels),
    )
    for copy in copies:
        assert copy.get_params() == estimator.get_params()
        np.testing.assert_array_equal(getattr(copy, method)(signals), expected)


def test_pipeline_cross_validates_in_subprocesses(rng):
    pipeline = make_pipeline(pfsa.Quantizer(3, differences=1), pfsa.Classifier())
    assert is_classifier(pipeline)
    signals, labels = generate_two_pitch_examples(rng, n=600)
    ragged = [x[: 400 + 5 * i] for i, x in enumerate(signals)]
    scores = cross_val_score(pipeline, ragged, labels, cv=2, n_jobs=2, error_score="raise")
    assert scores.min() > 0.9


def test_grid_search_sets_parameters_and_scores_probabilities(rng):
    pipeline = make_pipeline(pfsa.Quantizer(), pfsa.Classifier())
    grid = {"quantizer__bins": [[1e9], 4]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    assert search.fit(*generate_two_pitch_examples(rng)).best_params_ == {"quantizer__bins": 4}


def test_detector_cross_validates_as_outlier_detector(rng):
    traces = [generate_job_trace(rng) for _ in range(300)] + [["start", "done"], ["close", "start"]]
    detector = pfsa.AnomalyDetector(traces=True)
    assert is_outlier_detector(detector)
    split = [(np.arange(200), np.arange(200, 302))]
    assert cross_val_score(detector, traces, [1] * 300 + [-1] * 2, cv=split, scoring="roc_auc") == 1


def test_importing_pfsa_does_not_import_scikit_learn():
    code = "import sys, pfsa; pfsa.influence; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def iter_json_paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            yield from iter_json_paths(value[key], (*path, key))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["classifier", "recordings", "traces"])
def test_corrupted_file_is_rejected_or_safe_to_use(kind, rng, tmp_path):
    data = (
        [generate_job_trace(rng) for _ in range(8)]
        if kind == "traces"
        else rng.normal(size=(4, 2, 20))
    )
    model = pfsa.Classifier() if kind == "classifier" else pfsa.AnomalyDetector(kind == "traces")
    path = tmp_path / "model.json"
    model.fit(data, [0, 1, 0, 1]).save(path)
    text = path.read_text()
    n_rejected = 0
    for *parent_keys, last_key in list(iter_json_paths(json.loads(text)))[1:]:
        for invalid_value in -1, 10**6, []:
            fields = json.loads(text)
            node = fields
            for key in parent_keys:
                node = node[key]
            node[last_key] = invalid_value
            path.write_text(json.dumps(fields))
            n_rejected += 1
            with suppress(pfsa.InputError):
                loaded = pfsa.load(path)
                n_rejected -= 1
                assert len(loaded.predict(data)) == len(data)
    assert n_rejected > 40
