"""The statistic that flags each kind of log line that the normal data lacks."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from pfsa._utils.arrays import Floats
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError
from pfsa.estimators.anomaly.alarm import Alarm
from pfsa.estimators.anomaly.series_statistic import Cause, Component
from pfsa.multichannel.examples import Channel, ChannelValues
from pfsa.stats.tail import TailDistribution

# Most logs gain a kind of line more often than any false positive rate allows, so this score is not
# calibrated. It exceeds the threshold for 1e-6 alarms in a million times the training length.
NEW_TEMPLATE_BITS = 48.0
HEADING = "new kind of line"


@dataclass(frozen=True)
class NewTemplate:
    """Is 1 where the only channel has a symbol outside its alphabet, and undefined elsewhere."""

    window_size: ClassVar[int] = 1
    stride: ClassVar[int] = 1
    context_size: ClassVar[int] = 0

    unknown_code: int

    @classmethod
    def from_channels(cls, channels: list[Channel]) -> Self:
        if len(channels) != 1 or (symbol_table := channels[0].symbol_table) is None:
            raise InputError("Message templates must be the only channel.")
        return cls(len(symbol_table.alphabet))

    def build_component(self) -> Component:
        bits = np.array([NEW_TEMPLATE_BITS])
        return Component(self, TailDistribution.from_power_law(np.ones(1), bits, exponent=1))

    def compute_values(self, channel_values: list[ChannelValues]) -> Floats:
        return np.where(channel_values[0].values == self.unknown_code, 1.0, np.nan)

    def explain_value(self, channel_values: list[ChannelValues], position: int) -> Cause:
        return Cause(
            position=position,
            channel_index=0,
            expected={},
            observed="a new template",
            heading=HEADING,
            details="not in the normal log",
        )

    def to_json(self) -> Json:
        return {"statistic": "new_template"}


def name_new_template(alarm: Alarm, template: str) -> Alarm:
    """Add `template` to an alarm for a new one, since all of those have one code."""
    if alarm.cause != HEADING:
        return alarm
    return replace(alarm, came=template, cause=f"{HEADING}: {template}")
