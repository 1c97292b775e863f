"""The records that the templates read. Jinja is not type-checked, so it gets no other class."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HeaderContext:
    title: str
    data_summary: str
    input_description: str | None
    bin_ranges: list[str]  # Empty unless the data were discretized.
    is_differenced: bool


@dataclass(frozen=True)
class TransitionContext:
    symbol: str | None  # None for the next state of an HMM.
    target: int | None
    probability: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class ExampleContext:
    location: str
    prefix: str
    symbol: str


@dataclass(frozen=True)
class OccurrenceContext:
    count_text: str
    overall_path: str  # A histogram along the data, as SVG path data.
    aligned_path: str | None  # The same by the position within a sequence.
    aligned_length: int | None
    examples: list[ExampleContext]


@dataclass(frozen=True)
class StateContext:
    state: int
    occupancy: float
    histories: list[str]
    transitions: list[TransitionContext]
    omitted_text: str | None  # Counts the transitions that are not listed.
    next_states: list[TransitionContext]  # Only of an HMM, whose `transitions` have no target.
    occurrence: OccurrenceContext


@dataclass(frozen=True)
class NodeContext:
    name: str
    text: str
    caption: str
    occupancy: float
    transitions: list[TransitionContext]
    state_fractions: dict[int, float]  # Of its steps, in decreasing order.


@dataclass(frozen=True)
class DiagramImage:
    svg: str
    width: float  # In points.
    height: float


@dataclass(frozen=True)
class DiagramView:
    level: str
    label_kind: str
    is_default: bool
    is_merged: bool
    image: DiagramImage
    narrow_image: DiagramImage | None  # Replaces `image` on a phone.
    notes: list[str]
    nodes: list[NodeContext]


@dataclass(frozen=True)
class DiagramContext:
    levels: list[str]  # By increasing detail.
    label_kinds: list[str]
    views: list[DiagramView]  # One for each level and kind of label.
    has_merged_view: bool

    @property
    def default_view(self) -> DiagramView:
        return next(view for view in self.views if view.is_default)


@dataclass(frozen=True)
class FirstOrderContext:
    question: str
    answer: str


@dataclass(frozen=True)
class MeasureContext:
    name: str
    value: str
    definition: str


@dataclass(frozen=True)
class ModelContext:
    n_states: int
    sequence_noun: str
    has_intervals: bool
    method: str | None
    is_hidden: bool
    states: dict[int, StateContext]  # By decreasing occupancy.
    omitted_text: str | None  # Counts the states that are not listed.
    measures: list[MeasureContext]


@dataclass(frozen=True)
class DelayContext:
    state: int
    previous_symbols: str
    symbol: str
    count: int
    median: str
    upper_quantile: str  # At 95%.
    total: str
    fraction: float  # Of all waiting time.


@dataclass(frozen=True)
class FitContext:
    text: str
    p_value: float | None  # None if nothing was tested.
    is_flagged: bool


@dataclass(frozen=True)
class ScoreContext:
    n_states: int
    log_loss: float


@dataclass(frozen=True)
class HeldOutContext:
    model: ScoreContext
    chains: list[ScoreContext]  # By Markov order.
    best_order: int
    is_relearned: bool
    timeout_note: str | None
    chart_svg: str


@dataclass(frozen=True)
class StabilityContext:
    summary: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class ResponsiveChart:
    """Drawn twice, since a wide chart's text would be too small on a phone."""

    wide_svg: str
    narrow_svg: str


@dataclass(frozen=True)
class PeakContext:
    location: str
    prefix: str
    symbol: str
    surprisal: float
    expectation: str


@dataclass(frozen=True)
class SurprisalContext:
    mean: float
    overall_chart: ResponsiveChart
    aligned_chart: ResponsiveChart | None  # By the position within a sequence.
    peaks: list[PeakContext]


@dataclass(frozen=True)
class RegimeContext:
    fraction: float
    n_segments: int
    frequent_symbols: str


@dataclass(frozen=True)
class RegimesContext:
    chart: ResponsiveChart
    regimes: list[RegimeContext]
    changes: list[str]
    omitted_text: str | None  # Counts the changes that are not listed.


@dataclass(frozen=True)
class RunLengthContext:
    symbol: str
    count_text: str
    has_model_curve: bool
    chart_svg: str


@dataclass(frozen=True)
class PredictorContext:
    n_states: int
    error: float
    lower_bound: float
    is_proved: bool


@dataclass(frozen=True)
class ErrorCurveContext:
    predictors: list[PredictorContext]
    bayes_error_lower: float
    bayes_error_upper: float
    chart_svg: str


@dataclass(frozen=True)
class PageContext:
    """A section that is a string holds the reason why it could not be computed."""

    header: HeaderContext
    first_order: FirstOrderContext
    findings: list[str]
    diagram: DiagramContext
    model: ModelContext
    delays: list[DelayContext]  # By decreasing total; empty for a model without delays.
    fit: FitContext | None  # None for an HMM, like `stability`.
    held_out: HeldOutContext | str
    stability: StabilityContext | str | None
    regimes: RegimesContext | str
    surprisal: SurprisalContext
    run_lengths: list[RunLengthContext]
    error_curve: ErrorCurveContext | str
    version: str
