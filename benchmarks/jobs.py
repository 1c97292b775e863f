"""Define a benchmark job for every public function and command, and the peers' equivalent calls."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import inputs
from core import convert_to_hmm
from inputs import (
    LARGE_MACHINE,
    NON_SYNCHRONIZING_MACHINE,
    SMALL_MACHINE,
    TRACE_MACHINE,
    H,
    sample_codes,
    sample_h,
)

import pfsa


class Peer(NamedTuple):
    name: str
    build_call: Callable  # Maps a job's input to the call that is timed.


class Job(NamedTuple):
    name: str
    size: int  # The maximum; 10% and 1% of it are timed too.
    make_input: Callable  # Maps a size to an input.
    run: Callable
    peer: Peer | None = None


class InputType(NamedTuple):
    name: str
    size: int
    make_input: Callable
    model: pfsa.PFSA  # Has the alphabet of the input.


def build_vlmc_call(data):
    import vlmc

    return partial(vlmc.VLMC(alphabet_size=int(data.max()) + 1).fit, [data.tolist()])


def build_emic_call(data):
    from emic.inference import CSSR, CSSRConfig

    return partial(CSSR(CSSRConfig(max_history=5)).infer, data.tolist())


def build_aalpy_call(traces):
    from aalpy.learning_algs import run_Alergia

    return partial(run_Alergia, [["start", *trace, "end"] for trace in traces], "mc")


def build_scikit_learn_call(signal):
    from sklearn.preprocessing import KBinsDiscretizer

    return partial(KBinsDiscretizer(8, encode="ordinal").fit_transform, signal[:, None])


def build_hmmlearn_peer(method, model, make_arguments=lambda data: [data[:, None]]):
    def build_call(data):
        return partial(getattr(convert_to_hmm(model), method), *make_arguments(data))

    return Peer("hmmlearn", build_call)


def build_sofic_peer(method):
    def build_call(model):
        from sofic.generators.epsilon_machine import EpsilonMachine

        def compute_measure():
            machine = EpsilonMachine(observation_alphabet=frozenset(model.alphabet))
            edges = model.edges
            for transition in zip(
                edges.state, edges.target, edges.symbol, edges.probability, strict=True
            ):
                machine.add_transition(*transition)
            return getattr(machine, method)()

        return compute_measure

    return Peer("sofic", build_call)


def relabel_small_machine(alphabet):
    return pfsa.PFSA(SMALL_MACHINE.transitions, SMALL_MACHINE.probabilities, alphabet)


def score_symbol_by_symbol(model, symbols):
    update = model.stream().update
    return [update(symbol) for symbol in symbols]


def bind_uncached_method(method, *arguments):
    """Return a function that calls `method` on a copy of a model, which has no cached results."""

    def call_on_copy(model):
        copy = pfsa.PFSA.from_parts(model.symbol_table, model.edges)
        return getattr(copy, method)(*arguments)

    return call_on_copy


def save_and_load(model):
    model.save("saved.json")
    return pfsa.load("saved.json")


def fit_and_classify(labelled_signals):
    signals, labels = labelled_signals
    return pfsa.Classifier().fit(signals, labels).predict(signals)


def write_text_file(length):
    path = Path("symbols.txt")
    path.write_text(inputs.sample_text(length))
    return path


def build_machine(n_states):
    return pfsa.random_machine(n_states, 3)


MILLION = 10**6
VLMC = Peer("vlmc", build_vlmc_call)
EMIC = Peer("emic", build_emic_call)
AALPY = Peer("aalpy", build_aalpy_call)
SCIKIT_LEARN = Peer("scikit_learn", build_scikit_learn_call)
LAST_SYMBOL_PREDICTOR = pfsa.Predictor([[0, 1], [0, 1]], [0, 1])
MEALY_MACHINE = pfsa.Mealy.random(3, seed=3)
WORD_MACHINE = relabel_small_machine(["north", "south", "west"])
MARKOV_CHAIN = pfsa.dmarkov(sample_codes(MILLION), history=3)
INPUT_TYPES = [
    InputType("uint8", 10 * MILLION, sample_codes, SMALL_MACHINE),
    InputType("int64", 10 * MILLION, inputs.sample_int64, SMALL_MACHINE),
    InputType("str", 10 * MILLION, inputs.sample_text, relabel_small_machine(["a", "b", "c"])),
    InputType("list of words", MILLION, inputs.sample_words, WORD_MACHINE),
    InputType("Series of words", MILLION, inputs.sample_series, WORD_MACHINE),
    InputType("sequences of 50", 10 * MILLION, inputs.sample_short_sequences, SMALL_MACHINE),
    InputType(
        "never synchronises",
        10 * MILLION,
        inputs.sample_non_synchronizing,
        NON_SYNCHRONIZING_MACHINE,
    ),
]
CALLS = [
    *(Job(f"learn, {x.name}", x.size, x.make_input, pfsa.learn) for x in INPUT_TYPES),
    Job("learn, H", MILLION, sample_h, pfsa.learn, VLMC),
    Job("learn, 9 states", MILLION, sample_codes, pfsa.learn, VLMC),
    Job("learn, traces", MILLION, inputs.sample_traces, partial(pfsa.learn, traces=True), AALPY),
    Job("learn, 5,000 symbols", MILLION, inputs.sample_large_alphabet, pfsa.learn),
    Job("learn, 3,000 states", MILLION, inputs.sample_large_machine, pfsa.learn, VLMC),
    Job("learn, signal", MILLION, inputs.sample_signal, partial(pfsa.learn, bins=6)),
    Job("learn_ensemble", MILLION, sample_codes, pfsa.learn_ensemble),
    Job("crissis", MILLION, sample_h, pfsa.crissis, EMIC),
    Job("cssr", MILLION, sample_h, partial(pfsa.cssr, history=5), EMIC),
    Job("cssr, 9 states", MILLION, sample_codes, partial(pfsa.cssr, history=5), EMIC),
    *(
        Job(f"dmarkov, {x.name}", x.size, x.make_input, partial(pfsa.dmarkov, history=3))
        for x in INPUT_TYPES
    ),
    Job(
        "dmarkov, 5,000 symbols",
        MILLION,
        inputs.sample_large_alphabet,
        partial(pfsa.dmarkov, history=2),
    ),
    Job("compare", MILLION, sample_codes, pfsa.compare),
    Job("count_words", 10 * MILLION, sample_codes, partial(pfsa.count_words, length=6)),
    Job("summarise", 10 * MILLION, sample_codes, pfsa.summarise),
    Job("read", 100 * MILLION, write_text_file, pfsa.read),
    Job(
        "scan",
        100 * MILLION,
        write_text_file,
        lambda path: pfsa.dmarkov(pfsa.scan(path), history=3),
    ),
    *(Job(f"log_loss, {x.name}", x.size, x.make_input, x.model.log_loss) for x in INPUT_TYPES),
    Job("log_loss, H", MILLION, sample_h, H.log_loss, build_hmmlearn_peer("score", H)),
    Job(
        "log_loss, 3,000 states", 10 * MILLION, inputs.sample_large_machine, LARGE_MACHINE.log_loss
    ),
    Job("log_loss, traces", MILLION, inputs.sample_traces, TRACE_MACHINE.log_loss),
    Job(
        "log_loss, Ensemble",
        MILLION,
        sample_codes,
        pfsa.learn_ensemble(sample_codes(10**4)).log_loss,
    ),
    Job("surprise", 10 * MILLION, sample_codes, SMALL_MACHINE.surprise),
    Job("states", MILLION, sample_h, H.states, build_hmmlearn_peer("predict", H)),
    Job(
        "predict_proba", MILLION, sample_h, H.predict_proba, build_hmmlearn_peer("predict_proba", H)
    ),
    Job("forecast", 10 * MILLION, sample_codes, partial(SMALL_MACHINE.forecast, steps=10)),
    Job(
        "stream, a symbol at a time",
        MILLION,
        inputs.sample_words,
        partial(score_symbol_by_symbol, WORD_MACHINE),
    ),
    Job("sample", 10**5, int, H.sample, build_hmmlearn_peer("sample", H, lambda n: [n])),
    Job("sample, traces", MILLION, int, TRACE_MACHINE.sample),
    Job("refit", 10 * MILLION, sample_codes, SMALL_MACHINE.refit),
    Job("check", 10 * MILLION, sample_codes, MARKOV_CHAIN.check),
    Job("per_position", MILLION, sample_codes, partial(pfsa.per_position, SMALL_MACHINE)),
    Job(
        "per_sequence",
        10 * MILLION,
        inputs.sample_short_sequences,
        partial(pfsa.per_sequence, SMALL_MACHINE),
    ),
    Job("process, random_machine", 3000, int, lambda n: pfsa.process(f"random {n}x3")),
    *(
        Job(
            f"{method}, by states",
            300,
            build_machine,
            bind_uncached_method(method),
            build_sofic_peer(method),
        )
        for method in ("entropy_rate", "statistical_complexity")
    ),
    *(
        Job(f"{method}, by states", 3000, build_machine, bind_uncached_method(method))
        for method in ("stationary", "excess_entropy_bounds", "markov_order", "synchronising_word")
    ),
    Job("minimise, by states", 3000, build_machine, bind_uncached_method("minimise")),
    Job(
        "block_entropies, by states",
        3000,
        build_machine,
        bind_uncached_method("block_entropies", 6),
    ),
    Job(
        "intervals, by states",
        3000,
        lambda n: build_machine(n).refit(build_machine(n).sample(MILLION)),
        pfsa.PFSA.intervals,
    ),
    Job("distance, by states", 3000, build_machine, partial(pfsa.distance, SMALL_MACHINE)),
    Job("data_needed, by states", 200, build_machine, pfsa.data_needed),
    Job("PFSA.save, load, by states", 100_000, build_machine, save_and_load),
    Job("to_dot, by states", 3000, build_machine, pfsa.to_dot),
    Job("draw, by states", 3000, build_machine, lambda model: pfsa.draw(model).svg()),
    Job("make_report", MILLION, sample_codes, pfsa.make_report),
    Job("Mealy.run", 10 * MILLION, sample_h, MEALY_MACHINE.run),
    Job("Predictor.error", 10 * MILLION, sample_h, LAST_SYMBOL_PREDICTOR.error),
    Job(
        "OptimalPredictor",
        MILLION,
        MEALY_MACHINE.sample,
        pfsa.OptimalPredictor(MEALY_MACHINE).predict,
    ),
    Job("Mixture, all_mechanisms", 10**4, MEALY_MACHINE.sample, pfsa.all_mechanisms(3).posterior),
    Job("complexity", 10**4, MEALY_MACHINE.sample, pfsa.complexity),
    Job("known_state_error, by states", 3000, pfsa.Mealy.random, pfsa.known_state_error),
    Job("error_bounds, by states", 300, pfsa.Mealy.random, pfsa.error_bounds),
    Job("optimal_error, by horizon", 10**4, int, partial(pfsa.optimal_error, MEALY_MACHINE)),
    Job(
        "average_error, by states",
        3000,
        pfsa.Mealy.random,
        partial(pfsa.average_error, LAST_SYMBOL_PREDICTOR),
    ),
    Job(
        "worst_case_error, by horizon",
        MILLION,
        int,
        partial(pfsa.worst_case_error, LAST_SYMBOL_PREDICTOR, MEALY_MACHINE),
    ),
    Job(
        "select_predictor",
        MILLION,
        MEALY_MACHINE.sample,
        partial(pfsa.select_predictor, {1: LAST_SYMBOL_PREDICTOR}, MEALY_MACHINE),
    ),
    Job("best_predictor", MILLION, sample_codes, partial(pfsa.best_predictor, states=3)),
    Job("error_curve", MILLION, sample_codes, partial(pfsa.error_curve, states=3)),
    Job(
        "Quantizer",
        10 * MILLION,
        inputs.sample_signal,
        pfsa.Quantizer(8).fit_transform,
        SCIKIT_LEARN,
    ),
    Job("Classifier", MILLION, inputs.sample_labelled_signals, fit_and_classify),
    Job(
        "AnomalyDetector",
        MILLION,
        inputs.sample_signal,
        lambda x: pfsa.AnomalyDetector().fit(x).profile(x),
    ),
    Job(
        "AnomalyDetector, traces",
        MILLION,
        inputs.sample_traces,
        lambda x: pfsa.AnomalyDetector(traces=True).fit(x).predict(x),
    ),
    Job("influence", MILLION, inputs.sample_channels, pfsa.influence),
    Job("learn_conditional", MILLION, inputs.sample_channels, pfsa.learn_conditional),
    Job(
        "contrast, draw_contrast",
        MILLION,
        inputs.sample_groups,
        lambda x: pfsa.draw_contrast(pfsa.contrast(*x)),
    ),
]

LOG_ARGUMENTS = "log.csv --column event --group-by job --traces"
COMMANDS = [
    "--help",
    "learn data.txt",
    f"learn {LOG_ARGUMENTS}",
    "show model.json",
    "show model.json -o model.svg",
    "score model.json data.txt",
    "states model.json data.txt",
    "predict model.json data.txt",
    "sample model.json -n {n}",
    "report data.txt -o report.html",
    "summarise data.txt -o summary.json",
    "compare data.txt",
    f"contrast {LOG_ARGUMENTS} --by site",
    "predictor data.txt --states 3",
    "classify signals.tsv --label 1 --columns 2:201",
    f"anomalies {LOG_ARGUMENTS} --train log.csv",
]
