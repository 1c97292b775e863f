"""Define the methods of `PFSA` and `HMM` that score and forecast sequences."""

import numpy as np

from pfsa._inputs.dispatch import encode_for_scoring
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Floats, sum_by_group
from pfsa._utils.validation import InputError, check_integer
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.lookup_tables import encode_prefix
from pfsa.models.online_scorer import OnlineScorer

MAX_FORECAST_STEPS = 100_000


class ScoringMixin(AutomatonModel):
    """Scores and forecasts. All scores are in bits."""

    def log_loss(self, data: SequenceData) -> float:
        """Compute the mean surprisal of the data.

        Parameters
        ----------
        data : sequence, list of sequences, Dataset or path
            The data to score.

        Returns
        -------
        float
            Bits per symbol. The end of a trace counts as a symbol, and a missing value does not.

        Raises
        ------
        InputError
            If `data` contains no symbols.
        """
        sequences = encode_for_scoring(self.symbol_table, data)
        total_bits, n_scored = self.scorer.compute_total_bits(sequences)
        if not n_scored:
            raise InputError("The data contains no symbols.")
        return total_bits / n_scored

    def surprise(self, seq: SequenceData) -> Floats:
        """Compute the surprisal of each symbol, given the symbols before it.

        Parameters
        ----------
        seq : sequence
            One sequence.

        Returns
        -------
        ndarray of shape (len(seq),)
            The surprisals in bits, with NaN at a missing value. For a trace, one more entry holds
            the surprisal of its end.
        """
        data = encode_for_scoring(self.symbol_table, seq, single=True)
        return self.scorer.compute_surprisals(data)

    def predict_proba(self, seq: SequenceData) -> Floats:
        """Compute the predictive distribution at each position, and after the last.

        Parameters
        ----------
        seq : sequence
            One sequence, or the prefix of a trace.

        Returns
        -------
        ndarray of shape (len(seq) + 1, n_columns)
            Row i is the distribution of position i, given `seq[:i]`. The columns follow
            `alphabet`; for traces, one more column is the end.
        """
        return self.stream().forecast_codes(encode_prefix(self.symbol_table, seq))

    def forecast(self, seq: SequenceData, steps: int = 1) -> Floats:
        """Compute the marginal distribution of each of the symbols that follow a sequence.

        Parameters
        ----------
        seq : sequence
            The symbols observed so far.
        steps : int, default 1
            The number of symbols to forecast, from 1 to 100,000.

        Returns
        -------
        ndarray of shape (steps, n_columns)
            One distribution per step. The columns follow `alphabet`; for traces, one more column
            is the probability that the trace has ended by that step.
        """
        steps = check_integer("steps", steps, 1, MAX_FORECAST_STEPS)
        forecasts = np.zeros((steps, self.symbol_table.n_events))
        online_scorer = self.stream()
        online_scorer.update_codes(encode_prefix(self.symbol_table, seq))
        edges = self.edges
        state_mass = online_scorer.belief  # Its sum is the probability that a trace has not ended.
        continuation_probability = edges.probability * (edges.symbol != self.symbol_table.end_code)
        for forecast in forecasts:
            forecast += self.scorer.mix_forecasts(state_mass)
            if self.traces:
                forecast[-1] += max(1 - state_mass.sum(), 0)
            edge_mass = state_mass[edges.state] * continuation_probability
            state_mass = sum_by_group(edges.target, edge_mass, self.n_states)
        return forecasts

    def stream(self) -> OnlineScorer:
        """Create an online scorer for one sequence that arrives in chunks.

        Returns
        -------
        OnlineScorer
            A scorer at the start of a sequence.
        """
        return OnlineScorer(self.symbol_table, self.scorer)
