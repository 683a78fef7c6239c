"""Line charts as inline SVG."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

FIGURE_INCHES = (3.6, 2.4)
LINE_STYLES = (("#0b57a4", "solid"), ("#b34700", "dashed"))
STYLE = {
    "svg.hashsalt": "doan",  # element ids are random without it
    "svg.fonttype": "none",  # text stays selectable, and is escaped
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#dddddd",
}


class Chart(NamedTuple):
    title: str
    svg: str


def draw_line_chart(title: str, x_label: str, x: Sequence[float], series: Mapping[str, Sequence[float]]) -> Chart:
    """Plot each of `series` over `x`. Equal input gives equal bytes, whatever the user's matplotlibrc says."""
    with style.context(["default", STYLE]):
        figure = Figure(FIGURE_INCHES, layout="constrained")
        axes = figure.subplots()
        for (name, values), (colour, line_style) in zip(series.items(), cycle(LINE_STYLES)):
            marker = "o" if len(x) == 1 else ""  # a line through one point is invisible
            axes.plot(x, values, label=name, color=colour, linestyle=line_style, marker=marker)
        axes.set_xlabel(x_label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=(1, 2, 5, 10)))
        if len(series) > 1:
            axes.legend(frameon=False)
        document = io.StringIO()
        figure.savefig(document, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = document.getvalue()
    return Chart(title, svg[svg.index("<svg") :])  # without the XML prolog, which HTML does not allow
