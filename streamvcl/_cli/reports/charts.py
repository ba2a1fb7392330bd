"""A report's pictures. matplotlib is slow to import, so they are drawn only for a page."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

MOST_BARS, LONGEST_NAME = 15, 30
OURS, GREY, MARK = "#2a6fb0", "#b4b4b4", "#c8452c"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser has fonts for any script
    "svg.hashsalt": "",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


class Chart(NamedTuple):
    title: str
    draw: Callable[[Any], None]  # on its axes
    size: tuple[float, float] = (4.8, 3.2)  # inches


def as_svg(chart: Chart) -> bytes:
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, file = Figure(chart.size, layout="constrained"), io.BytesIO()
        figure.suptitle(chart.title, fontweight="bold")
        chart.draw(figure.subplots())
        figure.savefig(file, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return file.getvalue()


def bars(title: str, names: Sequence[str], shares: Mapping[str, Any]) -> Chart:
    """The first few names' shares. Of two series, the first is the one to compare with."""
    names = [
        n if len(n) <= LONGEST_NAME else f"{n[: LONGEST_NAME - 1]}…" for n in names[:MOST_BARS]
    ]

    def draw(axes: Any) -> None:
        height = 0.8 / len(shares)
        colours = [GREY, OURS][-len(shares) :]
        for at, (label, values) in enumerate(shares.items()):
            places = np.arange(len(names)) + (at + 0.5) * height - 0.4
            axes.barh(places, values[: len(names)], height, label=label, color=colours[at])
        axes.set_yticks(range(len(names)), names)
        axes.invert_yaxis()
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        if len(shares) > 1:
            axes.figure.legend(loc="outside lower center", ncols=2)

    return Chart(title, draw, (4.8, 0.6 + 0.25 * (len(shares) + len(names))))


def scores(measure: str, rows: Any, values: Any, changes: Sequence[int]) -> Chart:
    def draw(axes: Any) -> None:
        axes.plot(rows, values, ".-", color=OURS)
        for at, row in enumerate(row for row in changes if row >= rows[0]):
            axes.axvline(row, color=MARK, ls=":", label="" if at else "change of concept")
            axes.legend()
        axes.set(xlabel="rows seen", ylabel=measure)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.grid(alpha=0.3)

    return Chart("Each chunk's score, before it was learned", draw, (9, 3))


def reliability(title: str, stated: Any, found: Any, names: tuple[str, str]) -> Chart:
    def draw(axes: Any) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, ls="--", label="ideal")
        axes.plot(stated, found, "o-", color=OURS, label="the model", clip_on=False)
        axes.set(xlabel=names[0], ylabel=names[1], xlim=(0, 1), ylim=(0, 1))
        axes.legend(loc="upper left")

    return Chart(title, draw, (4, 3.8))


def forecasts(predictions: np.ndarray, targets: np.ndarray) -> Chart:
    def draw(axes: Any) -> None:
        axes.plot(predictions, targets, ".", color=OURS, alpha=0.4, ms=4)
        axes.axline((predictions[0],) * 2, slope=1, color=GREY, ls="--")
        axes.set(xlabel="prediction", ylabel="target")

    return Chart("Targets and predictions", draw, (4.4, 3.8))
