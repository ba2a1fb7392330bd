"""Forgetting and remembering, on the handwritten digits that ship with scikit-learn."""

from pathlib import Path

from rich.console import Console
from rich.table import Table

import streams
from streamvcl._classifier import ContinualClassifier
from streamvcl._evaluation import follow
from streamvcl._plots import plot_tasks
from streamvcl._solver import Solver

TASKS = 8
CONTESTANTS = {"plain network": "online-mle", "TD-VCL": "td-vcl", "Kronecker TD-VCL": "kron-td-vcl"}


def demo(out: Path, console: Console) -> None:
    out.mkdir(parents=True, exist_ok=True)
    stream = streams.PermutedDigits(n_tasks=TASKS)
    console.print(
        f"Handwritten digits whose pixels are shuffled anew {TASKS - 1} times. "
        "No learner is told when."
    )
    runs = {}
    for name, method in CONTESTANTS.items():
        model = ContinualClassifier(
            (100, 100), method, chunk_size=200, replay=200, solver=Solver(min_steps=30), seed=0
        )
        with console.status(f"Training the {name}"):
            runs[name] = follow(model, stream, tests=2 * TASKS)

    table = Table("task", *runs, title="Held-out accuracy at the end")
    for task in range(TASKS):
        cells = [f"{run.accuracy[-1][task]:.2f}" for run in runs.values()]
        table.add_row(str(task + 1), *cells, end_section=task == TASKS - 1)
    table.add_row("mean", *(f"{run.final:.2f}" for run in runs.values()))
    console.print(table)
    plot_tasks({name: [run] for name, run in runs.items()}, "Permuted digits", out / "demo.png")
    console.print(f"Wrote {out / 'demo.png'}", markup=False, highlight=False)
