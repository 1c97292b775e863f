import inspect
import subprocess
import sys

import pfsa
from pfsa.models.base import SequenceModel


def test_sequence_model_protocol_matches_only_scoring_models():
    model = pfsa.process("H")
    assert isinstance(model, SequenceModel)
    assert isinstance(pfsa.Ensemble(model, [], [1.0], 0.5), SequenceModel)
    assert not isinstance(pfsa.Mealy.shift(), SequenceModel)
    assert not isinstance(pfsa.Mixture([model]), SequenceModel)


def test_pfsa_mixin_methods_are_bound_and_documented():
    for name in ["check", "excess_entropy", "intervals", "minimise", "to_pandas"]:
        method = getattr(pfsa.PFSA, name)
        assert next(iter(inspect.signature(method).parameters)) == "self"
        assert method.__doc__


def test_process_does_not_import_scipy_sparse():
    script = "import sys, pfsa; pfsa.process('H'); assert 'scipy.sparse' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
