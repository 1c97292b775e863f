"""Style and export figures, independently of the user's Matplotlib settings."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import style
from matplotlib.figure import Figure

TEXT_COLOR = "#1c2530"
SECONDARY_COLOR = "#5d6b7a"
GRID_COLOR = "#dde3ea"
BLUE = "#2b6cb0"
ORANGE = "#c2410c"
RC_PARAMS = {
    "text.parse_math": False,  # A symbol such as $x$ stays text.
    "svg.fonttype": "none",
    "svg.hashsalt": "pfsa",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "text.color": TEXT_COLOR,
    "axes.labelcolor": SECONDARY_COLOR,
    "axes.edgecolor": SECONDARY_COLOR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": SECONDARY_COLOR,
    "ytick.color": SECONDARY_COLOR,
    "grid.color": GRID_COLOR,
    "legend.frameon": False,
}
METADATA: dict[str, dict[str, str | None]] = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "png": {"Software": "pfsa"},
    "pdf": {"Creator": "pfsa"},
}


@contextmanager
def use_plot_style(file_format: str = "svg") -> Iterator[None]:
    """Apply pfsa's style. Figures must be both created and exported in this context."""
    with style.context(["default", RC_PARAMS]), warnings.catch_warnings():
        if file_format == "svg":  # The viewer renders SVG text, with its own fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def export_figure(figure: Figure, file_format: str) -> bytes:
    """Return the file's bytes. They name pfsa as creator, so that a command may replace it."""
    file = io.BytesIO()
    figure.savefig(file, format=file_format, dpi=144, metadata=METADATA[file_format])
    if file_format == "svg":
        return file.getvalue().replace(b"<svg", b"<!-- Created by pfsa -->\n<svg", 1)
    return file.getvalue()


def export_svg_element(figure: Figure) -> str:
    text = export_figure(figure, "svg").decode()
    return text[text.index("<svg") :]
