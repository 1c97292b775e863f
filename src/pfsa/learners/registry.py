"""The table from method name to learner. Importing it loads no learner and no NumPy."""

from collections.abc import Callable
from typing import NamedTuple

lazy from pfsa.learners.auto import learn
lazy from pfsa.learners.crissis.learner import crissis
lazy from pfsa.learners.cssr.learner import cssr
lazy from pfsa.learners.dmarkov import dmarkov
lazy from pfsa.learners.ensemble import learn_ensemble
lazy from pfsa.learners.hmm.learner import learn_hmm
lazy from pfsa.models.ensemble import Ensemble
lazy from pfsa.models.hmm import HMM
lazy from pfsa.models.pfsa import PFSA

type Learner = Callable[..., PFSA | HMM | Ensemble]

DATA_OPTIONS = frozenset({"traces", "alphabet", "bins"})  # Every learner takes these.
SEARCH_OPTIONS = frozenset({"max_states", "seconds", "seed"})


class LearnerSpec(NamedTuple):
    """A learning method."""

    load_learner: Callable[[], Learner]  # Deferred, so that only the chosen learner is imported.
    options: frozenset[str]  # Its keyword arguments, other than DATA_OPTIONS.


LEARNERS = {
    "auto": LearnerSpec(lambda: learn, SEARCH_OPTIONS),
    "crissis": LearnerSpec(lambda: crissis, frozenset({"history", "future", "alpha", "explain"})),
    "cssr": LearnerSpec(lambda: cssr, frozenset({"history", "alpha", "test"})),
    "dmarkov": LearnerSpec(lambda: dmarkov, frozenset({"history"})),
    "hmm": LearnerSpec(lambda: learn_hmm, SEARCH_OPTIONS | {"n_states"}),
    "ensemble": LearnerSpec(lambda: learn_ensemble, SEARCH_OPTIONS),
}
