"""Pictures of accuracy along a stream."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.figure import Figure

from streamvcl._evaluation import Trajectory


def plot_tasks(by_method: Mapping[str, Sequence[Trajectory]], title: str, path: Path) -> None:
    """A panel per method and a line per task, from when the task has been seen; mean of runs."""
    figure = Figure(figsize=(1.5 + 4 * len(by_method), 3.6), layout="constrained")
    panels = figure.subplots(1, len(by_method), sharey=True, squeeze=False)[0]
    for panel, (method, runs) in zip(panels, by_method.items(), strict=True):
        rows, accuracy = np.array(runs[0].rows), np.mean([run.accuracy for run in runs], axis=0)
        tasks = accuracy.shape[1]
        for task, colour in enumerate(colormaps["viridis"](np.linspace(0, 0.9, tasks))):
            seen = rows * tasks >= (task + 1) * rows[-1]
            label = f"task {task + 1}"
            panel.plot(rows[seen], accuracy[seen, task], ".-", color=colour, label=label)
        panel.set(title=f"{method}: {accuracy[-1].mean():.3f} at the end", xlabel="rows seen")
        panel.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        panel.grid(alpha=0.3)
    panels[0].set(ylabel="held-out accuracy", ylim=(None, 1))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(title)
    figure.savefig(path, dpi=120)
