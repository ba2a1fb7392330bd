"""Runs methods on a benchmark and reports them beside the paper."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from streamvcl._benchmarks import BENCHMARKS
from streamvcl._evaluation import Trajectory, follow
from streamvcl._plots import plot_tasks


class Run(Trajectory):
    benchmark: str
    method: str
    seed: int
    validation: bool
    final_accuracy: float
    first_task_accuracy: float


class Results(BaseModel):
    runs: list[Run] = []


def bench(
    name: str,
    methods: Sequence[str],
    *,
    seeds: int,
    data: Path | None,
    out: Path,
    validation: bool,
    device: str,
    console: Console,
) -> None:
    benchmark, results = BENCHMARKS[name], Results()
    out.mkdir(parents=True, exist_ok=True)
    with Progress(console=console, transient=True) as progress:
        for seed in range(seeds):
            stream = benchmark.stream(seed, data=data, validation=validation)
            for method in methods:
                bar = progress.add_task(f"{method}, seed {seed}", total=stream.n_samples)
                model = benchmark.model(method, seed, device)
                trajectory = follow(model, stream, tests=10, advance=partial(progress.advance, bar))
                run = Run(
                    **dict(trajectory),
                    benchmark=name,
                    method=method,
                    seed=seed,
                    validation=validation,
                    final_accuracy=trajectory.final,
                    first_task_accuracy=trajectory.accuracy[-1][0],
                )
                results.runs.append(run)
                (out / "results.json").write_text(results.model_dump_json(indent=1))

    by_method = {m: [run for run in results.runs if run.method == m] for m in methods}
    plot_tasks(by_method, name, out / f"{name}.png")
    console.print(_table(name, by_method, validation))
    console.print(f"Wrote results.json and {name}.png to {out}", markup=False, highlight=False)


def _table(name: str, by_method: dict[str, list[Run]], validation: bool) -> Table:
    table = Table(
        *("method", "final accuracy", "paper", "first task", "training (s)"),
        title=f"{name} ({'validation' if validation else 'test'} rows)",
        caption="mean ± two standard deviations over seeds",
    )
    for method, runs in by_method.items():
        finals = [run.final_accuracy for run in runs]
        spread = f" ± {2 * np.std(finals, ddof=1):.3f}" if len(runs) > 1 else ""
        paper = BENCHMARKS[name].paper.get(method)
        table.add_row(
            method,
            f"{np.mean(finals):.3f}{spread}",
            f"{paper[0]:.2f} ± {paper[1]:.2f}" if paper else "",
            f"{np.mean([run.first_task_accuracy for run in runs]):.3f}",
            f"{np.mean([run.train_seconds for run in runs]):.1f}",
        )
    return table
