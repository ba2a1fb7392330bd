"""A benchmark's runs as a table beside the paper's figures, and as the paper's plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from rich.table import Table

from streamvcl._commands.bench import Run
from streamvcl._commands.benchmarks import BENCHMARKS
from streamvcl._evaluation.plots import Curve, plot_panels
from streamvcl._evaluation.results import Evaluation


def table(runs: Sequence[Run]) -> Table:
    name, benchmark = runs[0].benchmark, BENCHMARKS[runs[0].benchmark]
    table = Table(
        *("method", "final accuracy", "paper", "first task", "training (s)"),
        title=f"{name} ({'validation' if runs[0].validation else 'test'} rows)",
        caption=f"Mean ± two standard deviations over seeds. {benchmark.caveat}",
    )
    for method, own in _by_method(runs).items():
        finals, paper = [run.final_accuracy for run in own], benchmark.paper.get(method)
        spread = f" ± {2 * np.std(finals, ddof=1):.3f}" if len(own) > 1 else ""
        table.add_row(
            method,
            f"{np.mean(finals):.3f}{spread}",
            f"{paper[0]:.2f} ± {paper[1]:.2f}" if paper else "",
            f"{np.mean([run.task_accuracies[0] for run in own]):.3f}",
            f"{np.mean([run.train_seconds for run in own]):.1f}",
        )
    return table


def draw(runs: Sequence[Run], out: Path) -> list[str]:
    """Write the average over the tasks seen so far, and a panel for each task. Name the files."""
    name = runs[0].benchmark + "-validation" * runs[0].validation
    by_method = {m: [run.evaluation for run in own] for m, own in _by_method(runs).items()}
    averages = {
        method: (own[0].rows, np.array([e.average_accuracy for e in own], float).mean(0))
        for method, own in by_method.items()
    }
    tasks = {
        task: {method: since_learned(own, task) for method, own in by_method.items()}
        for task in runs[0].evaluation.held_out
    }
    files: dict[str, Mapping[str, Mapping[str, Curve]]] = {
        f"{name}.png": {"average over the tasks seen": averages},
        f"{name}-tasks.png": tasks,
    }
    for file, panels in files.items():
        plot_panels(panels, name).savefig(out / file)
    return list(files)


def since_learned(evaluations: Sequence[Evaluation], task: str) -> Curve:
    rows, accuracy = evaluations[0].rows, np.mean([e.held_out[task] for e in evaluations], axis=0)
    return rows, np.where(np.array(rows) >= evaluations[0].learned_at[task], accuracy, np.nan)


def _by_method(runs: Sequence[Run]) -> dict[str, list[Run]]:
    return {run.method: [other for other in runs if other.method == run.method] for run in runs}
