"""Build the HTML report on a model and its data: one file, with no external resource."""

import base64
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from os import PathLike
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pfsa._inputs.dispatch import (
    censor_input,
    encode_for_learning,
    encode_for_scoring,
    is_frame_input,
    read_input,
)
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils import serialization
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError, check_boolean, check_integer, check_timeout
from pfsa._utils.version import __version__
from pfsa.analysis.regimes.segmentation import find_segments
from pfsa.io.dataset import Dataset
from pfsa.learners.auto import learn
from pfsa.learners.baselines import compare_with_markov_chains
from pfsa.learners.hmm.recommendation import find_hmm_advantage
from pfsa.models.automaton_model import check_automaton_model
from pfsa.models.data_statistics import record_data_statistics
from pfsa.models.hmm import HMM
from pfsa.models.pfsa import PFSA, check_no_encoding_options
from pfsa.prediction.search.api import error_curve
from pfsa.report import sections
from pfsa.report.context import PageContext
from pfsa.report.delay_table import rank_delays
from pfsa.report.diagram_section import build_diagram_context
from pfsa.report.model_statistics import find_horizon
from pfsa.report.regime_section import build_regimes_context, describe_regimes
from pfsa.report.stability_section import build_stability_context
from pfsa.report.summary_text import answer_first_order_question, generate_findings
from pfsa.report.surprisal_profile import score_data

RELEARNING_TIMEOUT_SECONDS = 10.0
PREDICTOR_TIMEOUT_SECONDS = 2.0
MAX_PREDICTOR_STATES = 8


@dataclass(frozen=True)
class Report:
    """An HTML report on a model and its data.

    Attributes
    ----------
    findings : list of str
        The sentences of the report's summary.
    html : str
        The complete HTML document.
    model : PFSA or HMM
        The model that the report describes.
    """

    findings: list[str]
    html: str = field(repr=False)
    model: PFSA | HMM = field(repr=False)

    def save(self, path: serialization.PathLike) -> None:
        """Write the HTML document to a file, in UTF-8.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced.
        """
        serialization.write_atomically(path, self.html.encode(errors="backslashreplace"))


def make_report(
    data: SequenceData,
    model: PFSA | HMM | None = None,
    *,
    title: str | None = None,
    traces: bool = False,
    bins: BinsLike | None = None,
    max_states: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
) -> Report:
    """Build a self-contained HTML report on the data and its model.

    To measure the held-out log loss of a learned model, the report learns a second one from the
    first four fifths of the data.

    Parameters
    ----------
    data : sequence, iterable of sequences, Dataset or path-like
        Any data that `pfsa.learn` accepts. With `model`, also a data frame in the format of the
        model's training table.
    model : PFSA or HMM, optional
        The model to describe. By default, one is learned from `data`.
    title : str, optional
        The heading of the report. By default, the file name if `data` is a path.
    traces : bool, default False
        Whether each sequence has a start and an end. Only without `model`.
    bins : int, sequence of float or Quantizer, optional
        The number of bins, or their edges, to discretise numeric data. Only without `model`.
    max_states : int, optional
        The maximum number of states of a learned model.
    seconds : float, optional
        The timeout of each search for a model. By default the first search has none, and the
        held-out search has 10 seconds.
    seed : int, default 0
        The random seed of the searches.

    Returns
    -------
    Report
        The document, its summary and the model.
    """
    if not isinstance(title, str | None):
        raise InputError(f"{format_option('title')} must be a string, not {title!r}.")
    traces = check_boolean("traces", traces)
    seed = check_integer("seed", seed)
    if max_states is not None:
        max_states = check_integer("max_states", max_states, 1)
    if model is not None:
        check_no_encoding_options(check_single_machine(model), traces, bins)
    timeout = check_timeout(seconds) or RELEARNING_TIMEOUT_SECONDS
    if isinstance(data, PathLike):
        title = title or Path(data).name
    if isinstance(data, PathLike) or (model and is_frame_input(data)):
        data = read_input(data, like=model, traces=traces or None, bins=bins)
    training_data = data
    data = censor_input(data)  # The positions in the dataset must match those in `sequences`.
    sequences = (
        encode_for_scoring(model.symbol_table, data)
        if model
        else encode_for_learning(data, traces, bins=bins, keep_order=True)
    )
    if not sequences.n_symbols:
        raise InputError("The data for the report contains no symbols.")
    sequences = sequences.load_into_memory()
    if model is None:
        model = learn(sequences, max_states=max_states, seconds=seconds, seed=seed)
        model = record_data_statistics(model, training_data, sequences)
    dataset = data if isinstance(data, Dataset) else None
    options = {"max_states": max_states, "seconds": timeout, "seed": seed}
    held_out = _compute_or_explain(lambda: compare_with_markov_chains(model, sequences, options))
    curve = _compute_or_explain(
        lambda: error_curve(
            model, MAX_PREDICTOR_STATES, find_horizon(model), seconds=PREDICTOR_TIMEOUT_SECONDS
        )
    )
    segments = _compute_or_explain(lambda: find_segments(sequences, seed=seed))
    fit = stability = advantage = delays = None
    ranked_delays = []
    if isinstance(model, PFSA):
        fit = _compute_or_explain(partial(model.check, sequences))
        stability = _compute_or_explain(
            partial(build_stability_context, model, sequences, max_states, timeout, seed)
        )
        advantage = find_hmm_advantage(model, sequences, seed) if seconds is None else None
        ranked_delays = rank_delays(model)
        delays = model.delays if ranked_delays else None
    report_progress("Rendering the report")
    title = title or "Sequence model"
    scored = score_data(model, sequences)
    diagram = build_diagram_context(model, delays)
    first_order = answer_first_order_question(held_out)
    page = PageContext(
        header=sections.build_header_context(title, model, sequences, dataset),
        first_order=first_order,
        findings=[
            *generate_findings(model, sequences, fit, held_out, curve),
            *describe_regimes(segments),
            *([f"{advantage} To learn one, use learn_hmm or --method hmm."] if advantage else []),
        ],
        diagram=diagram,
        model=sections.build_model_context(scored, diagram, dataset),
        delays=ranked_delays,
        fit=None if fit is None else sections.build_fit_context(fit),
        held_out=sections.build_held_out_context(held_out),
        stability=stability,
        regimes=build_regimes_context(segments, dataset),
        surprisal=sections.build_surprisal_context(scored, dataset),
        run_lengths=sections.build_run_length_contexts(model, sequences, dataset),
        error_curve=sections.build_error_curve_context(curve),
        version=__version__,
    )
    size_finding, *other_findings = page.findings
    findings = [size_finding, f"{first_order.question} {first_order.answer}", *other_findings]
    return Report(findings, _render_page(page), model)


def check_single_machine(model: object) -> PFSA | HMM:
    machine = check_automaton_model(model)
    assert isinstance(machine, PFSA | HMM)
    return machine


def _render_page(page: PageContext) -> str:
    environment = Environment(
        loader=PackageLoader("pfsa.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (files("pfsa.report") / "templates/explorer.js").read_text("utf-8")
    # The page's security policy lets only the script with this hash run.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = environment.get_template("page.html")
    return template.render(page=page, script=script, script_hash=script_hash)


def _compute_or_explain[Result](compute: Callable[[], Result]) -> Result | str:
    """Return the result or the error message, so that one section cannot fail the report."""
    try:
        return compute()
    except InputError as error:
        return str(error)
