"""Pictures of accuracy or error along a stream."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure


class Curve(NamedTuple):
    rows: Sequence[int]
    scores: Any  # at each; NaN or None for none
    spread: Any = None  # of a band on either side


def plot_evaluation(
    rows: list[int], recent: list[float | None], held_out: Mapping[str, list[float]], measure: str
) -> Figure:
    panels: dict[str, dict[str, Curve]] = {}
    if any(score is not None for score in recent) or not held_out:
        panels["test-then-train, since the last check"] = {"": Curve(rows, recent)}
    if held_out:
        panels["held-out sets"] = {name: Curve(rows, scores) for name, scores in held_out.items()}
    return plot_panels(panels, measure=measure)


def plot_panels(
    panels: Mapping[str, Mapping[str, Curve]],
    title: str = "",
    *,
    are_tasks: bool = False,
    measure: str = "accuracy",
    boundaries: Sequence[int] = (),
) -> Figure:
    """Each panel has named curves, and the last one's names make the legend."""
    columns = min(len(panels), 5)
    lines, width = (
        math.ceil(len(panels) / columns),
        6 if columns == 1 else 4 if columns < 4 else 2.6,
    )
    figure = Figure((1.5 + width * columns, 1.2 + 2.6 * lines), dpi=120, layout="constrained")
    grid = figure.subplots(lines, columns, sharex=True, sharey=True, squeeze=False)
    for axes, (name, curves) in zip(grid.flat, panels.items(), strict=False):
        _draw(axes, curves, are_tasks)
        for rows in boundaries:
            axes.axvline(rows, color="0.6", linestyle=":", linewidth=0.8, zorder=0)
        axes.grid(axis="y" if boundaries else "both", alpha=0.3)
        axes.set_title(name, fontsize="medium", parse_math=False)
    figure.supxlabel("rows seen", fontsize="medium")
    figure.supylabel(measure, fontsize="medium")
    if title:
        figure.suptitle(title, parse_math=False)
    if any(curves):
        legend = figure.legend(
            axes.lines[: len(curves)], [*curves], loc="outside right center", frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _draw(axes: Axes, curves: Mapping[str, Curve], are_tasks: bool) -> None:
    colours = colormaps["tab10" if len(curves) <= 10 else "tab20"](np.arange(len(curves)) % 20)
    if are_tasks:  # they have an order
        colours = colormaps["viridis"](np.linspace(0, 0.9, len(curves)))
    if list(curves) == [""]:
        colours = np.array([[0.2, 0.2, 0.2, 1]])
    marks = cycle("." if are_tasks or len(curves) == 1 else "os^vDx+")  # for print in grey
    for (rows, given, spread), colour, mark in zip(curves.values(), colours, marks, strict=False):
        size = 6 if mark == "." else 3.5
        axes.plot(rows, scores := np.array(given, float), marker=mark, ms=size, color=colour)
        if spread is not None:
            axes.fill_between(rows, scores - spread, scores + spread, color=colour, alpha=0.2, lw=0)
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
