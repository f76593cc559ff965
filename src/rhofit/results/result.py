"""The interface of every result that can be summarized, plotted and saved."""

import os

lazy from matplotlib.axes import Axes

from rhofit.reporting.figures import render_figure
from rhofit.reporting.notebook import render_notebook_html
from rhofit.reporting.sections import Reportable
from rhofit.reporting.text import render_text
from rhofit.serialization.document import write_document
from rhofit.serialization.records import Serializable
from rhofit.utils.text import Text


class Result(Reportable, Serializable):
    """A subclass implements `build_sections`, `encode_record` and `decode_record`; all its output derives from them."""

    def summary(self) -> Text:
        """Return a text summary of the fit, its assumptions and the selected candidate.

        Returns
        -------
        str
            The text that `print` shows for the result.

        Examples
        --------
        >>> import rhofit as rf
        >>> rf.histogram([1.0, 2.0, 4.0]).summary().splitlines()[0]
        'Histogram of x, from 3 values.'
        """
        return render_text(self.build_sections())

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the result with Matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new pyplot figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> import rhofit as rf
        >>> rf.histogram([1.0, 2.0, 4.0]).plot(Figure().subplots()).get_ylabel()
        'density'
        """
        return render_figure(self.build_sections(), ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result, atomically, to a JSON file that `rf.load` reads.

        The file holds no row of the data, and no fit of a candidate that was not selected.

        Parameters
        ----------
        path : str or path
            The file to create or replace.

        Raises
        ------
        OSError
            If the file cannot be written.
        ValueError
            If the file would exceed the size limit.
        TypeError
            If a key or a member of `Groups` has a type that cannot be saved.

        Examples
        --------
        >>> import tempfile
        >>> import rhofit as rf
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     rf.histogram([1.0, 2.0, 4.0]).save(f"{directory}/fit.json")
        ...     rf.load(f"{directory}/fit.json").n
        3
        """
        write_document(self, path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return render_notebook_html(self.build_sections())
