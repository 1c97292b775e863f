"""Estimate the transfer entropy between streams, and learn a model of one given the others."""

import numpy as np

from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.arrays import Floats
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import report_progress
from pfsa._utils.threads import map_in_threads
from pfsa._utils.validation import InputError, check_integer
from pfsa.analysis.transfer_entropy.conditional_model import ConditionalMachine
from pfsa.analysis.transfer_entropy.lag_selection import LagSearch
from pfsa.multichannel.discretization import Discretizer, split_streams
from pfsa.multichannel.examples import ChannelName, NumberKinds

MAX_LAGS = 64


def influence(
    streams: SequenceData,
    *,
    lags: int = 8,
    bins: BinsLike | None = None,
    numbers: NumberKinds | None = None,
    direct: bool = False,
) -> Floats:
    """Estimate the transfer entropy between each ordered pair of streams.

    Parameters
    ----------
    streams : list, dict, array, data frame or Dataset
        Two or more sequences of equal length.
    lags : int, default 8
        The maximum delay of an effect, in steps; at most 64.
    bins : int, sequence of float or Quantizer, optional
        How numeric streams are discretised: a number of equal-frequency bins, or the bin edges.
    numbers : {"labels", "measurements"} or a list of them, optional
        Whether numbers are categorical or numeric, for all streams or for each. By default, this
        is inferred.
    direct : bool, default False
        Whether to condition on the past of all remaining streams, which removes indirect effects.

    Returns
    -------
    ndarray of shape (n_streams, n_streams)
        Entry [i, j] is the information, in bits per symbol, that the past of stream i adds to the
        past of stream j in predicting stream j. It is exactly 0 if the data shows no gain.

    References
    ----------
    T. Schreiber, "Measuring information transfer", Physical Review Letters 85, 2000.
    """
    lags = check_integer("lags", lags, 1, MAX_LAGS)
    _, data = Discretizer.fit(split_streams(streams), bins, numbers)
    n_streams = len(data.channel_values)

    def compute_column(target: int) -> Floats:
        search = LagSearch(data, target, lags)
        entropies = np.zeros(n_streams)
        sources = [i for i in range(n_streams) if i != target]
        autoregressive = search.extend_lag_set(search.build_lag_set(), [])
        joint = search.extend_lag_set(autoregressive, sources) if direct else autoregressive
        for source in sources:
            if not direct:
                extended = search.extend_lag_set(autoregressive, [source])
                entropies[source] = search.compute_transfer_entropy(
                    autoregressive, extended, [source]
                )
            elif any(stream == source for stream, _ in joint.lagged_inputs):
                other_sources = [i for i in sources if i != source]
                baseline = search.extend_lag_set(autoregressive, other_sources)
                entropies[source] = search.compute_transfer_entropy(baseline, joint, [source])
        return entropies

    columns = []
    for column in map_in_threads(compute_column, range(n_streams)):
        columns.append(column)
        report_progress("Comparing the streams", len(columns) / n_streams)
    return np.column_stack(columns)


def learn_conditional(
    streams: SequenceData,
    target: ChannelName = 0,
    *,
    lags: int = 8,
    bins: BinsLike | None = None,
    numbers: NumberKinds | None = None,
) -> ConditionalMachine:
    """Learn a machine that predicts one stream from its past and the past of the others.

    Parameters
    ----------
    streams : list, dict, array, data frame or Dataset
        Two or more sequences of equal length.
    target : str or int, default 0
        The name of the stream to predict; for a list of streams, its index.
    lags : int, default 8
        The maximum delay of an effect, in steps; at most 64.
    bins : int, sequence of float or Quantizer, optional
        How numeric streams are discretised: a number of equal-frequency bins, or the bin edges.
    numbers : {"labels", "measurements"} or a list of them, optional
        Whether numbers are categorical or numeric, for all streams or for each. By default, this
        is inferred.

    Returns
    -------
    ConditionalMachine
        The machine, whose state consists of the lagged symbols that improve the prediction.
    """
    lags = check_integer("lags", lags, 1, MAX_LAGS)
    channels = split_streams(streams)
    if not isinstance(target, ChannelName) or target not in channels:
        raise InputError(
            f"{format_option('target', target)} is not one of the streams {list(channels)}."
        )
    discretizer, data = Discretizer.fit(channels, bins, numbers)
    target_index = list(channels).index(target)
    search = LagSearch(data, target_index, lags)
    sources = [i for i in range(len(channels)) if i != target_index]
    autoregressive = search.extend_lag_set(search.build_lag_set(), [])
    joint = search.extend_lag_set(autoregressive, sources)
    lag_set = search.build_lag_set(tuple(sorted(joint.lagged_inputs)))
    states, first_positions = np.unique(lag_set.states, return_index=True)
    first_positions = first_positions[states >= 0]
    symbols = np.array(
        [data.get_lagged_symbols(item)[first_positions] for item in lag_set.lagged_inputs], np.int64
    )
    return ConditionalMachine(
        discretizer=discretizer,
        target=target_index,
        lagged_inputs=lag_set.lagged_inputs,
        contexts=symbols.reshape(len(lag_set.lagged_inputs), lag_set.n_states).T,
        counts=search.count_symbols(lag_set.states, lag_set.n_states),
        gain=search.compute_transfer_entropy(autoregressive, joint, sources),
    )
