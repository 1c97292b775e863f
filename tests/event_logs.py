"""Generate an event log with known delays."""

import numpy as np
import pandas as pd

import pfsa

HOUR = 3600
MEDIAN_HOURS = {"check": 1, "revise": 10, "approve": 30, "reject": 2}


def generate_log(n_cases, seed=0, pace_spread=0.0):
    """A case starts each hour. Its delays are log-normal, times a factor for the whole case."""
    rng = np.random.default_rng(seed)
    rows = []
    for case in range(n_cases):
        activities = ["check", *["revise", "check"] * (rng.geometric(0.6) - 1)]
        activities.append("approve" if rng.random() < 0.7 else "reject")
        delays = [MEDIAN_HOURS[name] * rng.lognormal(0, 0.3) for name in activities]
        hours = case + np.cumsum([0, *delays]) * rng.lognormal(0, pace_spread)
        rows += zip([case] * len(hours), ["submit", *activities], hours, strict=True)
    log = pd.DataFrame(rows, columns=["case", "activity", "hours"])
    return log.assign(
        time=pd.Timestamp("2030-01-01") + pd.to_timedelta(log.hours, "h").dt.round("s")
    )


def read_log(log, **options):
    defaults = {"column": "activity", "group_by": "case", "order_by": "time", "traces": True}
    return pfsa.read(log, **defaults | options)
