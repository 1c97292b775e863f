import numpy as np

import pfsa
from pfsa.learners.context_tree.residual_test import estimate_generalization_loss
from pfsa.sequences.encoding import encode_sequences


def test_loss_is_estimated_for_a_machine_that_never_synchronises(rng):
    parity = pfsa.PFSA([[0, 1], [1, 0]], [[0.7, 0.3], [0.4, 0.6]])
    streams = list(rng.integers(2, size=(5, 20)))
    loss_nats, n_events = estimate_generalization_loss(parity, encode_sequences(streams))
    assert n_events == 100
    np.testing.assert_allclose(loss_nats / np.log(2), parity.log_loss(streams))
