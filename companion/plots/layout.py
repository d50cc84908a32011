"""The notebooks' additions to the styles and panels of `lab.plotting`."""

from matplotlib.artist import Artist
from matplotlib.figure import Figure

#: The colour of data points.
DATA = "#CCCCCC"
#: Line styles, for what is not a method.
DASHES = ("-", "--", ":", "-.")


def legend(figure: Figure, columns: int = 7) -> None:
    """One legend under all the panels, with each label once."""
    handles: dict[str, Artist] = {}
    for axis in figure.axes:
        lines, labels = axis.get_legend_handles_labels()
        handles.update(zip(labels, lines, strict=True))
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=columns, frameon=False
    )
