"""Measure how often each tool recovers the generating machine, by the length of the data.

    pip install emic sofic aalpy
    python benchmarks/recovery.py [PLOT.svg]

The criterion for the other tools is lenient: a run succeeds if it has the correct number of states,
and the best of several settings is reported. A run of pfsa also needs a near-optimal log loss.
"""

import signal
import sys
from functools import partial

import numpy as np
from measuring import print_table

import pfsa

LENGTHS = 10**3, 10**4, 10**5
N_TRIALS = 10
TIMEOUT_SECONDS = 10  # Of CPU time; a longer run fails.
SOURCES = {
    "H": lambda seed: pfsa.process("H"),
    "RRXOR": lambda seed: pfsa.process("RRXOR"),
    "Parity": lambda seed: pfsa.process("parity"),
    "Random, 12 states": lambda seed: pfsa.random_machine(12, 4, seed=seed),
}


def is_recovered_by_pfsa(learn, data, source):
    try:
        model = learn(data)
    except pfsa.InputError:
        return False
    # Four times the expected excess loss from estimating the true machine's probabilities.
    max_excess_loss = 2 * source.probabilities.size / (len(data) * np.log(2))
    test_data = source.sample(10**5, seed=10**6)
    excess_loss = model.log_loss(test_data) - source.log_loss(test_data)
    return model.n_states == source.n_states and excess_loss < max_excess_loss


def is_recovered_by_emic(history, data, source):
    from emic.inference import CSSR, CSSRConfig

    machine = CSSR(CSSRConfig(max_history=history)).infer(data.tolist()).machine
    n_recurrent = sum(machine.stationary_distribution[state] > 1e-6 for state in machine.states)
    return source.n_states in (len(machine.states), n_recurrent)


def is_recovered_by_sofic(history, data, source):
    from sofic.generators.epsilon_inference import cssr

    return len(list(cssr(data.tolist(), Lmax=history, alpha=0.001).states())) == source.n_states


def is_recovered_by_aalpy(alpha, data, source):
    from aalpy.learning_algs import run_Alergia

    # Alergia needs many sequences from one start state. As outputs of one input they give a PFSA.
    rows = [[("tick", symbol) for symbol in row] for row in data.reshape(-1, 50).tolist()]
    return len(run_Alergia(rows, "smm", eps=alpha).states) == source.n_states


TOOLS = {
    "`learn`": [partial(is_recovered_by_pfsa, pfsa.learn)],
    "`crissis`": [partial(is_recovered_by_pfsa, pfsa.crissis)],
    "emic": [partial(is_recovered_by_emic, history) for history in (2, 3, 4, 5)],
    "sofic": [partial(is_recovered_by_sofic, history) for history in (2, 3, 4)],
    "AALpy": [partial(is_recovered_by_aalpy, alpha) for alpha in (0.05, 0.001)],
}


def raise_timeout(*_):
    raise TimeoutError


def measure_recovery_rate(is_recovered, build_source, length):
    n_recovered = 0
    for seed in range(N_TRIALS):
        source = build_source(seed)
        signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS)
        try:
            n_recovered += is_recovered(source.sample(length, seed=seed), source)
        except Exception as error:  # Each tool raises its own exception types.
            print(f"{is_recovered.func.__name__}: {error!r:.80}", file=sys.stderr)
        signal.setitimer(signal.ITIMER_PROF, 0)
    return n_recovered / N_TRIALS


def plot_rates(rates, path):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((9, 2.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(SOURCES), sharey=True), SOURCES, strict=True):
        for i, (tool, marker) in enumerate(zip(TOOLS, "os^vD", strict=True)):
            style = {"marker": marker, "markersize": 9 - i, "zorder": 2 + i, "fillstyle": "none"}
            axes.plot(LENGTHS, rates[name, tool], label=tool.strip("`"), **style)
        axes.set(xscale="log", title=name, xlabel="Symbols")
    figure.axes[0].set_ylabel("Fraction of runs solved")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    for learn in pfsa.learn, pfsa.crissis:  # Compilation does not count toward the timeout.
        pfsa.process("H").log_loss(learn(pfsa.process("H").sample(2000)).sample(2000))
    signal.signal(signal.SIGPROF, raise_timeout)
    rates = {
        (name, tool): [
            max(measure_recovery_rate(setting, build_source, length) for setting in settings)
            for length in LENGTHS
        ]
        for name, build_source in SOURCES.items()
        for tool, settings in TOOLS.items()
    }
    rows = (
        [name, f"{length:,}", *(f"{rates[name, tool][i]:.0%}" for tool in TOOLS)]
        for name in SOURCES
        for i, length in enumerate(LENGTHS)
    )
    print_table(["Source", "Symbols", *TOOLS], rows)
    for path in sys.argv[1:]:
        plot_rates(rates, path)


if __name__ == "__main__":
    main()
