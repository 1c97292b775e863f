import numpy as np
import pytest

import pfsa

SHORT_PREDICTOR_TIMEOUT = "pfsa.report.html_report.PREDICTOR_TIMEOUT_SECONDS", 0.05


@pytest.fixture(autouse=True)
def _shorten_searches(monkeypatch):
    monkeypatch.setattr(*SHORT_PREDICTOR_TIMEOUT)
    monkeypatch.setattr("pfsa.report.stability_section.N_SUBSAMPLES", 2)


@pytest.fixture(scope="session")
def special_symbol_report():
    """A report with every level of detail, on symbols that must not become markup."""
    symbols = ["</script><script>alert(1)</script>", '"', "[/red]", "=1+1", "{{7*7}}", "W" * 300]
    rng = np.random.default_rng(0)
    traces = [[symbols[i] for i in rng.choice(6, 12, p=[0.75] + [0.05] * 5)] for _ in range(12)]
    model = pfsa.dmarkov(traces, 2, traces=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*SHORT_PREDICTOR_TIMEOUT)
        return pfsa.make_report(traces, model, title="<b>Mine</b>", seconds=1)
