"""`pfsa classify`: train a classifier, or classify data with one."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError, check_integer
from pfsa.cli.estimators import EstimatorOptions
from pfsa.cli.options import AsJson, Files, InputOptions, declare_option
from pfsa.cli.writers import print_json, print_text, write_csv
lazy from pfsa.estimators.classification.classifier import Classifier
lazy from pfsa.io.counted_dataset import check_copies_fit_in_memory
lazy from pfsa.io.dataset import Dataset
lazy from pfsa.io.windows import split_into_windows


class ClassSource(StrEnum):
    filename = "filename"
    directory = "directory"


def classify(
    files: Files,
    estimator_options: EstimatorOptions,
    input_options: InputOptions,
    window: Annotated[
        int | None, declare_option("Split sequences into examples of N samples.", "N")
    ] = None,
    amplitude: Annotated[
        bool | None, declare_option("Whether to use amplitude and offset.")
    ] = None,
    class_by: Annotated[
        ClassSource | None, declare_option("The source of a training file's class.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Classify signals or sequences.

    Train with `classify FILE... -o MODEL`, then classify with `classify -m MODEL FILE...`. The
    classes come from the column --label, or else each file is a class.
    """
    if window is not None:
        check_integer("--window", window, 1)
    if class_by and input_options.label:
        raise InputError("Give --label or --class-by, not both.")

    def fit_classifier(training_files: list[Path]) -> Classifier:
        data = input_options.read_files(training_files)
        check_copies_fit_in_memory(data)
        if data.labels is None or class_by:
            labels = _label_sequences_by_file(data, training_files, class_by)
        else:
            labels = data.labels.tolist()
        windows = split_into_windows(data, window)
        classifier = Classifier("auto" if amplitude is None else amplitude)
        return classifier.fit(windows.data, [labels[i] for i in windows.sequence_indices])

    training_options = {"amplitude": amplitude, "class_by": class_by}
    classifier = estimator_options.load_or_fit_estimator(
        Classifier, "classifier", files, fit_classifier, training_options
    )
    if estimator_options.is_training_only:
        _print_explanation(classifier, as_json)
        return
    data = input_options.read_files(files, like=classifier)
    windows = split_into_windows(data, window)
    probabilities = classifier.predict_proba(windows.data)
    predicted_labels = classifier.classes_[probabilities.argmax(1)].tolist()
    columns = {"id": data.ids[windows.sequence_indices].tolist()}
    if window:
        columns["start"] = windows.starts.tolist()
    columns |= {"label": predicted_labels, "probability": probabilities.max(1).round(4).tolist()}
    accuracy = None
    if data.labels is not None:
        true_labels = data.labels[windows.sequence_indices].tolist()
        correct_count = sum(
            str(predicted) == str(expected)
            for predicted, expected in zip(predicted_labels, true_labels, strict=True)
        )
        accuracy = correct_count / len(predicted_labels)
        log_info(f"The accuracy is {accuracy:.1%} on {len(predicted_labels):,} labelled examples.")
    rows = list(zip(*columns.values(), strict=True))
    if as_json:
        examples = [
            dict(zip(columns, row, strict=True)) | {"probabilities": class_probabilities}
            for row, class_probabilities in zip(rows, probabilities, strict=True)
        ]
        print_json({"classes": classifier.classes_, "accuracy": accuracy, "examples": examples})
    else:
        write_csv([tuple(columns), *rows])


def _derive_class_labels(files: list[Path], class_by: ClassSource | None) -> list[str]:
    """Return the class of each file. Files have a class in common only with `class_by`."""
    stems = [file.stem for file in files]
    directories = [str(file.parent) for file in files]
    if class_by:
        return stems if class_by is ClassSource.filename else directories
    directory_count = len(set(directories))
    if directory_count == 1:
        return stems if len(set(stems)) == len(files) else [file.name for file in files]
    if directory_count == len(files):
        return stems if "." in directories and len(set(stems)) == len(files) else directories
    raise InputError(
        f"The {len(files):,} files are in {directory_count:,} directories, so their classes are"
        " ambiguous: give --class-by filename or --class-by directory."
    )


def _label_sequences_by_file(
    data: Dataset, files: list[Path], class_by: ClassSource | None
) -> list[str]:
    """Return the class of each sequence, which is that of its file."""
    if len(files) < 2:
        raise InputError("Give --label COLUMN, or a file for each class.")
    class_by_path = dict(zip(map(str, files), _derive_class_labels(files, class_by), strict=True))
    # The id of a sequence is its file's name, then a colon if the file holds several.
    paths_by_length = sorted(class_by_path, key=len, reverse=True)
    return [
        class_by_path.get(sequence_id)
        or next(
            class_by_path[path] for path in paths_by_length if sequence_id.startswith(f"{path}:")
        )
        for sequence_id in data.ids.tolist()
    ]


def _print_explanation(classifier: Classifier, as_json: bool) -> None:
    explanation = classifier.explain()
    accuracy = classifier.accuracy_
    if as_json:
        transitions = [
            {
                "label": transition.label,
                "channel": transition.channel,
                "view": transition.feature_name,
                "lag": transition.lag,
                "word": transition.word,
                "frequency": transition.frequency,
                "elsewhere": transition.elsewhere,
                "share": transition.margin_fraction,
            }
            for transition in explanation.transitions
        ]
        print_json(
            {
                "classes": classifier.classes_,
                "accuracy": accuracy,
                "channels": explanation.channels,
                "lags": explanation.lags,
                "transitions": transitions,
            }
        )
        return
    accuracy_text = "" if accuracy is None else f"; {accuracy:.1%} held-out accuracy"
    print_text(f"{len(classifier.classes_):,} classes{accuracy_text}\n{explanation}")
