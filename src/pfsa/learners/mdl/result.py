"""Build the best model of a search, and describe the runner-up models."""

from collections.abc import Iterator
from math import log

from pfsa._utils.arrays import Ints
from pfsa.automata.serialization import serialize_edges
from pfsa.learners.mdl.batch_search import iterate_smaller_machines
from pfsa.learners.mdl.objective import MAX_STATES
from pfsa.learners.mdl.search import AMBIGUITY_THRESHOLD_NATS, MdlSearch
from pfsa.models.construction import (
    build_model_from_counts,
    copy_with_provenance,
    extract_transition_counts,
)
from pfsa.models.pfsa import PFSA
from pfsa.models.provenance import Provenance, RunnerUp

MAX_RUNNERS_UP = 3


def build_best_model(search: MdlSearch) -> PFSA:
    model = _build_model(search, search.best.targets, search.evaluate_on_full_data().counts)
    sample_model = _build_model(search, search.best.targets, search.best.counts)
    return copy_with_provenance(
        model, _serialize_runners_up(search, search.best.description_length, [model, sample_model])
    )


def iterate_smaller_models(search: MdlSearch) -> Iterator[PFSA]:
    """Yield the best model merged to ever fewer states, with the counts of the search's sample."""
    for candidate in iterate_smaller_machines(search.objective, search.best, 1):
        yield _build_model(search, candidate.targets, candidate.counts)


def describe_runner_up_models(search: MdlSearch, model: PFSA) -> Provenance:
    """Return the runner-up entries of the provenance, for a `model` from another method.

    There are none if `model` has clearly less evidence than the search's best.
    """
    if model.n_states > MAX_STATES or model.counts is None:
        return {}
    targets = model.edges.to_table(model.edges.target, search.n_events, 0)
    if model.traces:
        targets[:, -1] = 0
    counts = model.edges.to_table(model.counts, search.n_events)
    description_length = search.objective.evaluate_candidate(targets, counts).description_length
    if description_length < search.best.description_length + AMBIGUITY_THRESHOLD_NATS:
        return _serialize_runners_up(search, description_length, [model])
    return {}


def _serialize_runners_up(
    search: MdlSearch, description_length: float, selected_models: list[PFSA]
) -> Provenance:
    seen_structures = {model.edges.structure_key for model in selected_models}
    runners_up: list[RunnerUp] = []
    candidates = [search.best, *search.runners_up]
    for candidate in sorted(candidates, key=lambda candidate: candidate.description_length):
        runner_up = _build_model(search, candidate.targets, candidate.counts)
        if (structure := runner_up.edges.structure_key) not in seen_structures:
            seen_structures.add(structure)
            log_bayes_factor_bits = max(
                candidate.description_length - description_length, 0.0
            ) / log(2)
            runners_up.append(
                {"gap": log_bayes_factor_bits, "edges": serialize_edges(runner_up.edges)}
            )
        if len(runners_up) == MAX_RUNNERS_UP:
            break
    return {"rivals": runners_up, "compared_on": len(search.objective.sample.codes)}


def _build_model(search: MdlSearch, targets: Ints, counts: Ints) -> PFSA:
    edges = extract_transition_counts(targets, counts)
    model, _ = build_model_from_counts(search.data.symbol_table, edges, {})
    return model
