"""The base class of the figures that users display and save."""

from abc import ABC, abstractmethod

from matplotlib.figure import Figure

from pfsa._utils.serialization import PathLike, as_path, write_atomically
from pfsa._utils.validation import InputError
from pfsa.plotting.style import export_figure, export_svg_element, use_plot_style

FILE_FORMATS = "svg", "png", "pdf"


class Picture(ABC):
    """A figure that is rendered on demand, in pfsa's style."""

    def svg(self) -> str:
        """Render the picture as SVG.

        Returns
        -------
        str
            An `<svg>` element, to embed in HTML.
        """
        with use_plot_style():
            return export_svg_element(self._render_figure())

    def save(self, path: PathLike) -> None:
        """Write the picture to an SVG, PNG or PDF file.

        Parameters
        ----------
        path : str or path-like
            The output file. Its suffix, `.svg`, `.png` or `.pdf`, selects the format.
        """
        file_format = as_path(path).suffix.lower().removeprefix(".")
        if file_format not in FILE_FORMATS:
            raise InputError(f"A picture's path must end in .svg, .png or .pdf, not {str(path)!r}.")
        with use_plot_style(file_format):
            write_atomically(path, export_figure(self._render_figure(), file_format))

    def _repr_svg_(self) -> str:
        return self.svg()

    @abstractmethod
    def _render_figure(self) -> Figure: ...
