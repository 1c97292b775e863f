"""`pfsa anomalies`: train an anomaly detector, or score data with one."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from pfsa._utils.formatting import format_count
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError
from pfsa.cli.commands.follow import FollowOptions, serialize_alarm
from pfsa.cli.commands.follow_signal import follow_signal
from pfsa.cli.estimators import EstimatorOptions
from pfsa.cli.options import AsJson, InputOptions, declare_option
from pfsa.cli.paths import check_model_output_path
from pfsa.cli.writers import print_json, print_table, write_csv
lazy from pfsa._utils.serialization import Json
lazy from pfsa.estimators.anomaly.alarm import Alarm
lazy from pfsa.estimators.anomaly.detector import AnomalyDetector
lazy from pfsa.estimators.anomaly.log_follower import MAX_LINE_LENGTH
lazy from pfsa.io.dataset import Dataset
lazy from pfsa.multichannel.examples import has_known_symbols, split_channels

MIN_TRACE_COUNT = 5  # The number of sequences that a trace detector needs.
EXIT_ALARM = 1
OUTPUT_KIND = "anomaly detector"


def anomalies(
    estimator_options: EstimatorOptions,
    input_options: InputOptions,
    follow_options: FollowOptions,
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE", help="Data files; - is standard input.")
    ] = None,
    false_alarms: Annotated[
        float | None,
        declare_option("The false positive rate on normal items (default 0.001 to 0.01).", "P"),
    ] = None,
    per: Annotated[
        str | None,
        declare_option("Apply that rate to this many samples, or a time such as 7d.", "LENGTH"),
    ] = None,
    contamination: Annotated[
        float | None,
        declare_option("The fraction of training traces to exclude (default: outliers).", "P"),
    ] = None,
    update: Annotated[
        bool,
        declare_option("Add the files to MODEL as normal data; -o saves a copy.", None, "--update"),
    ] = False,
    top: Annotated[
        int | None, declare_option("List the N highest scores, even below the threshold.", "N")
    ] = None,
    scores: Annotated[
        bool, declare_option("Print each item's score, as CSV.", None, "--scores")
    ] = False,
    profile: Annotated[
        bool, declare_option("Print each position's score, as CSV.", None, "--profile")
    ] = False,
    ungrouped: Annotated[
        bool, declare_option("List the repeats of an alarm separately.", None, "--ungrouped")
    ] = False,
    fail_on_alarm: Annotated[
        bool, declare_option("Exit with status 1 if there is an alarm.", None, "--fail-on-alarm")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Flag the traces, or segments of recordings, that deviate from normal data.

    Train with `anomalies NORMAL... -o MODEL`, then score with `anomalies -m MODEL FILE...`; or do
    both at once with `anomalies --train NORMAL FILE...`. Without a model, `anomalies FILE...` finds
    the outliers among the files' own traces. Watch a live log with
    `tail -F LOG | pfsa anomalies -m MODEL --follow`.
    """
    files = files or []
    follow = follow_options.follow
    follow_options.check_options(files)
    if follow and estimator_options.is_training_only:
        raise InputError("--follow needs -m MODEL or --train NORMAL.")
    if not (files or follow):
        raise InputError("Give the data files; - is standard input.")
    is_listing = top is not None or (as_json and not follow)
    if scores + profile + follow + is_listing > 1:
        raise InputError("Choose one of --scores, --profile, --follow, and --top or --json.")
    is_saving_only = update or (estimator_options.is_training_only and estimator_options.output)
    if is_saving_only and (fail_on_alarm or (update and (scores or profile or follow or top))):
        raise InputError("This command only trains: score with `pfsa anomalies -m MODEL FILE`.")
    training_options = {"false_alarms": false_alarms, "contamination": contamination, "per": per}
    data: Dataset | None = None

    def fit_detector(normal_files: list[Path]) -> AnomalyDetector:
        nonlocal data
        normal = input_options.read_files(normal_files)
        traces = _infer_traces(normal, input_options.traces, follow)
        if estimator_options.is_training_only and not estimator_options.output:
            if not traces:
                raise InputError(
                    "Give -o MODEL to train on the files, -m MODEL or --train NORMAL to score"
                    " them, or --traces to find the outliers among them."
                )
            data = normal  # Standard input can be read only once.
        detector = AnomalyDetector(traces, false_alarms, contamination=contamination, per=per).fit(
            normal
        )
        if detector.periods_:
            log_info(f"Found periods of {', '.join(map(str, detector.periods_))} samples.")
        return detector

    if update:
        detector = _update_detector(estimator_options, input_options, files, training_options)
    else:
        detector = estimator_options.load_or_fit_estimator(
            AnomalyDetector, OUTPUT_KIND, files, fit_detector, training_options
        )
    if is_saving_only:
        if as_json:
            print_json({"threshold": detector.threshold_, "periods": detector.periods_})
        return
    if follow and not detector.symbol_table.traces:
        alarm_count = follow_signal(detector, follow_options, input_options, files)
    elif follow:
        alarm_count = follow_options.follow_log(detector, input_options, files)
    else:
        data = input_options.read_files(files, like=detector) if data is None else data
        if scores or profile:
            write_csv((_generate_score_rows if scores else _generate_profile_rows)(detector, data))
            alarm_count = int((detector.predict(data) < 0).sum()) if fail_on_alarm else 0
        else:
            alarm_count = _print_alarms(detector, data, top, ungrouped, as_json)
    if fail_on_alarm and alarm_count:
        raise Exit(EXIT_ALARM)


def _update_detector(
    estimator_options: EstimatorOptions,
    input_options: InputOptions,
    files: list[Path],
    training_options: Mapping[str, object],
) -> AnomalyDetector:
    """Add `files` to the detector of --model, and save it there or to --output."""
    if not estimator_options.model or estimator_options.train:
        raise InputError("--update needs -m MODEL, and the normal data as FILE.")
    detector = estimator_options.load_estimator(AnomalyDetector)
    output = estimator_options.output or estimator_options.model
    check_model_output_path(output, files, OUTPUT_KIND, estimator_options.force)
    detector.set_params(**{name: x for name, x in training_options.items() if x is not None})
    data = input_options.read_files(files, like=detector)
    if not has_known_symbols(detector.channels_, split_channels(data)):
        raise InputError(
            f"--update needs data like the training data, but {', '.join(map(str, files))} has"
            f" none of the symbols of {estimator_options.model}."
        )
    detector.partial_fit(data).save(output)
    log_info(f"Saved the model as {output}.")
    return detector


def _infer_traces(data: Dataset, traces_option: bool | None, is_following: bool) -> bool:
    """Return whether to model traces. By default, the keys of a raw log identify traces."""
    if traces_option is not None or data.traces or data.is_numeric or len(data.channels) > 1:
        return data.traces
    if len(data) < MIN_TRACE_COUNT and data.read_options.templates:
        return False  # A log without keys is a recording.
    if is_following or (data.read_options.pattern is not None and len(data) >= MIN_TRACE_COUNT):
        return True
    if len(data) >= MIN_TRACE_COUNT:
        log_info(
            "If each sequence is a whole job or session, give --traces: its end is then scored too."
        )
    return False


def _print_alarms(
    detector: AnomalyDetector, data: Dataset, top: int | None, ungrouped: bool, as_json: bool
) -> int:
    """Print the alarms, or the `top` highest scores; return how many exceed the threshold."""
    starts = data.lengths.cumsum() - data.lengths
    alarms = [
        _serialize_located_alarm(alarm, data, int(starts[alarm.item]))
        for alarm in detector.alarms(data, top)
    ]
    alarm_count = sum(alarm["score"] > detector.threshold_ for alarm in alarms)
    item_noun = "trace" if detector.symbol_table.traces else "recording"
    hint = "" if alarms else " --top 5 lists the highest scores."
    log_info(
        f"{format_count(alarm_count, 'alarm')} in {format_count(len(data), item_noun)},"
        f" above an anomaly score of {detector.threshold_:.1f} bits.{hint}"
    )
    if as_json:
        print_json({"threshold": detector.threshold_, "items": len(data), "alarms": alarms})
    elif alarms:
        span_columns = [] if detector.symbol_table.traces else ["start", "stop"]
        time_columns = [] if data.time_texts is None else ["time"]
        has_repeats = detector.symbol_table.traces or data.lines is not None
        is_grouped = has_repeats and not (top or ungrouped)
        count_columns = ["count"] if is_grouped else []
        header = [*count_columns, "id", *span_columns, "position", *time_columns, "score", "reason"]
        header += [] if data.lines is None else ["line"]
        rows = [
            alarm | {"score": f"{alarm['score']:.1f}"}
            for alarm in (_group_repeats(alarms) if is_grouped else alarms)
        ]
        print_table([header, *([row[column] for column in header] for row in rows)])
    return alarm_count


def _group_repeats(alarms: list[Json]) -> list[Json]:
    """Keep the first alarm of each cause, with the `count` of that cause."""
    groups: dict[str, Json] = {}
    for alarm in alarms:
        groups.setdefault(alarm["cause"], alarm | {"count": 0})["count"] += 1
    return list(groups.values())


def _serialize_located_alarm(alarm: Alarm, data: Dataset, start: int) -> Json:
    length = int(data.lengths[alarm.item])
    # The end of a trace has the time of its last event.
    event_index = start + min(alarm.position, length - 1)
    line = {} if data.lines is None else {"line": data.lines[event_index][:MAX_LINE_LENGTH]}
    return {
        "id": data.ids[alarm.item],
        "start": alarm.start,
        "stop": alarm.stop,
        "position": alarm.position,
        "time": data.time_texts[event_index] if data.time_texts is not None and length else None,
        **line,
        "channel": alarm.channel,
    } | serialize_alarm(alarm)


def _generate_score_rows(detector: AnomalyDetector, data: Dataset) -> Iterator[tuple[object, ...]]:
    key_columns = {"id": data.ids.tolist()}
    if data.labels is not None:
        key_columns["label"] = data.labels.tolist()
    scores = detector.anomaly_score(data).tolist()
    yield *key_columns, "score", "anomalous"
    for *keys, score in zip(*key_columns.values(), scores, strict=True):
        yield *keys, round(score, 3), int(score > detector.threshold_)


def _generate_profile_rows(
    detector: AnomalyDetector, data: Dataset
) -> Iterator[tuple[object, ...]]:
    sequence_times = None if data.time_texts is None else data.split(data.time_texts)
    time_columns = [] if sequence_times is None else ["time"]
    yield "id", "position", *time_columns, "score"
    profiles = zip(data.ids.tolist(), detector.profiles(data), strict=True)
    for index, (sequence_id, scores) in enumerate(profiles):
        # The end of a trace has a score but no time.
        times = None if sequence_times is None else [*sequence_times[index].tolist(), None]
        for position, score in enumerate(scores.round(3).tolist()):
            if times is None:
                yield sequence_id, position, score
            else:
                yield sequence_id, position, times[position], score
