"""Selection of lags and detection of periods from the autocorrelation of a recording."""

import numpy as np

from pfsa._utils.arrays import Floats
from pfsa.multichannel.examples import ChannelValues

MAX_SAMPLES = 1 << 20
N_LAGS = 5
OUTLIER_FRACTION = 0.001
MAX_PERIODS = 3
MIN_PEAK_CORRELATION = 0.2
MIN_PEAK_PROMINENCE = 0.3  # Above the minimum of the autocorrelation at smaller lags.


def find_time_scales(channel: ChannelValues, length: int) -> tuple[list[int], list[int]]:
    """Find lags that span the correlation length, and the periods, for items of about `length`."""
    values = channel.values[:MAX_SAMPLES].astype(np.float64)
    correlation = _compute_autocorrelation(values, length // 3)
    correlation_length = int(np.argmax(np.append(correlation, 0) < 0.5))
    max_lag = max(min(max(correlation_length, 16), length // 16), 1)
    lags = np.unique(np.geomspace(1, max_lag, N_LAGS).round().astype(int)).tolist()
    return lags, _find_periods(correlation)


def _find_periods(correlation: Floats) -> list[int]:
    """Find the first prominent peak, then each clearly higher one, such as a day and a week."""
    interior = correlation[1:-1]
    prominence = interior - np.minimum.accumulate(correlation)[1:-1]
    is_local_maximum = (interior > correlation[:-2]) & (interior >= correlation[2:])
    is_peak = is_local_maximum & (prominence > MIN_PEAK_PROMINENCE)
    periods = []
    threshold = MIN_PEAK_CORRELATION
    for lag in (np.flatnonzero(is_peak) + 1).tolist():
        if correlation[lag] > threshold:
            # Noise adds local maxima to a broad peak, so search the following lags too.
            period = lag + int(correlation[lag : lag + lag // 4 + 1].argmax())
            periods.append(period)
            threshold = max(0.75 * correlation[period] + 0.25, correlation[period] + 0.02)
    return periods[:MAX_PERIODS]


def _compute_autocorrelation(values: Floats, n_lags: int) -> Floats:
    is_finite = np.isfinite(values)
    if is_finite.any():  # One huge outlier would otherwise dominate the variance.
        quantiles = [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION]
        values = values.clip(*np.quantile(values[is_finite], quantiles, method="nearest"))
    if not is_finite.any() or values[is_finite].min() == values[is_finite].max():
        return np.zeros(1)
    values = np.ldexp(values, -np.frexp(abs(values[is_finite]).max())[1])  # Sums cannot overflow.
    centered = np.where(is_finite, values - values[is_finite].mean(), 0)
    n_lags = max(min(n_lags, len(values) // 3), 1)
    # `scipy.signal.correlate` takes 1.6 times the CPU time, and 0.7 seconds more to import.
    fft_size = 1 << (len(values) + n_lags).bit_length()
    power_spectrum = abs(np.fft.rfft(centered / abs(centered).max(), fft_size)) ** 2
    autocovariance = np.fft.irfft(power_spectrum)[:n_lags] / (len(values) - np.arange(n_lags))
    correlation: Floats = autocovariance / autocovariance[0]
    return correlation
