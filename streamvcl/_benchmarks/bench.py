"""Runs methods on a benchmark, and keeps the results as they come."""

import os
import platform
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import torch
from llvmlite.binding import get_host_cpu_name
from pydantic import BaseModel, ValidationError
from rich.console import Console
from rich.progress import Progress

from streamvcl._benchmarks import named
from streamvcl._benchmarks.benchmarks import BENCHMARKS
from streamvcl._estimators import either
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._evaluation.parallel import run_trials
from streamvcl._evaluation.results import Evaluation
from streamvcl._evaluation.scoring import evaluate
from streamvcl._shared.atomic import write_atomically

PACKAGES = "streamvcl", "torch", "numpy", "scipy", "numba", "river"
BATCH_SIZE = 1000


class Environment(BaseModel, frozen=True):
    """What a run's figures depend on, in the process that made it."""

    versions: dict[str, str]
    system: str
    processor: str  # its design, such as znver3
    instructions: str  # the widest that torch uses
    cores: int | None
    threads: int
    device: str

    @classmethod
    def of(cls, device: torch.device) -> Self:
        versions = {n: each.version for n in PACKAGES for each in metadata.distributions(name=n)}
        return cls(
            versions={"python": platform.python_version()} | versions,
            system=platform.platform(),
            processor=get_host_cpu_name(),
            instructions=torch.backends.cpu.get_cpu_capability(),
            cores=os.cpu_count(),
            threads=torch.get_num_threads(),
            device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        )


class Job(BaseModel, frozen=True):
    benchmark: str
    method: str
    seed: int
    validation: bool
    network: str | None  # one for images, in place of the benchmark's own network
    settings: str  # a run with other settings is not the same work


class Run(Job, frozen=True):
    final_accuracy: float
    task_accuracies: list[float]
    train_seconds: float
    evaluation: Evaluation
    # An older file has neither of these.
    in_use: str | None = None  # what the settings came to, on this stream and network
    environment: Environment | None = None

    @property
    def job(self) -> Job:
        return Job(**{name: getattr(self, name) for name in Job.model_fields})


class Results(BaseModel, extra="forbid"):
    """Strict, so that another program's file of this name is not taken for ours."""

    runs: list[Run]

    def save(self, path: Path) -> None:
        write_atomically(path, lambda file: file.write(self.model_dump_json().encode()))


def plan(
    name: str, methods: Sequence[str], seeds: int, validation: bool, network: str | None
) -> list[Job]:
    return [
        Job(
            benchmark=name,
            method=method,
            seed=seed,
            validation=validation,
            network=network,
            settings=_written(BENCHMARKS[name].settings(method, network) | named.edition(method)),
        )
        for seed in range(seeds)
        for method in methods
    ]


def run_jobs(
    jobs: Sequence[Job],
    *,
    data: Path | None,
    out: Path,
    device: str,
    workers: int,
    address: str | None,
    console: Console,
) -> list[Run]:
    """The run of each job. Those that `out` already holds are not repeated."""
    out.mkdir(parents=True, exist_ok=True)
    path = out / "results.json"
    try:
        held = Results.model_validate_json(path.read_bytes()).runs if path.exists() else []
    except ValidationError:
        raise FileExistsError(f"{path} is not a file of results: use another --out") from None
    done = {run.job: run for run in held}
    if len(todo := [job for job in jobs if job not in done]) < len(jobs):
        console.print(f"{len(jobs) - len(todo)} of {len(jobs)} runs are already in results.json")

    with Progress(console=console, transient=True) as progress:
        runs_bar = progress.add_task("runs", total=len(todo))
        rows_bar = progress.add_task("", visible=False)

        def show(job: Job, share: float) -> None:
            label = f"{job.method}, seed {job.seed}"
            progress.update(rows_bar, description=label, completed=100 * share, visible=True)

        options = {"data": data and data.resolve(), "device": device}
        if workers == 1 and address is None:  # here a run may have every thread
            runs: Iterator[Run] = (_run(job, partial(show, job), **options) for job in todo)
        else:
            trials = [partial(_run, job, None, **options) for job in todo]
            runs = (run for _, run in run_trials(trials, workers, address, on_cpu=device == "cpu"))
        for run in runs:
            done[run.job] = run
            Results(runs=[*done.values()]).save(path)
            progress.advance(runs_bar)
    return [done[job] for job in jobs]


def follow(
    model: ContinualClassifier,
    stream: Any,
    checks: Sequence[int],
    show: Callable[[float], None] | None = None,
    flushes_last: bool = True,
) -> Evaluation:
    """Evaluate on a stream of tasks, by the benchmarks' rule for flushing."""
    tests = {f"task {i}": batch for i, batch in enumerate(stream.iter_test_sets(), 1)}
    ends = (*stream.boundaries, stream.n_samples) if flushes_last else stream.boundaries
    return evaluate(
        _Flushed(model, ends, lambda seen: show and show(seen / stream.n_samples)),
        stream.iter_batches(min(BATCH_SIZE, checks[0])),
        tests,
        every=checks,
        learned_at=dict(zip(tests, stream.task_ends, strict=True)),
        test_then_train=False,
    )


def _run(job: Job, show: Callable[[float], None] | None, *, data: Any, device: Any) -> Run:
    benchmark = BENCHMARKS[job.benchmark]
    stream = benchmark.stream(job.seed, data=data, validation=job.validation)
    model = benchmark.model(job.method, stream, job.seed, device, job.network)
    if benchmark.is_streaming:
        stream = stream.without_boundaries()
    evaluation = follow(model, stream, stream.task_ends, show, benchmark.is_the_papers)
    accuracies = [scores[-1] for scores in evaluation.held_out.values()]
    in_use = {"network": model.network, "chunk_size": model.chunk_size}
    return Run(
        **dict(job),
        final_accuracy=sum(accuracies) / len(accuracies),
        task_accuracies=accuracies,
        train_seconds=evaluation.train_seconds,
        evaluation=evaluation,
        in_use=_written(in_use | either.parts_in_use(model)),
        environment=Environment.of(either.device_in_use(model)),
    )


def _written(settings: dict[str, Any]) -> str:
    """A function goes by its name, which is the same in every process."""
    return ", ".join(f"{k}={getattr(v, '__name__', None) or repr(v)}" for k, v in settings.items())


class _Flushed:
    """A model that is flushed after these numbers of rows."""

    def __init__(
        self, model: ContinualClassifier, ends: Sequence[int], show: Callable[[int], object]
    ) -> None:
        self.model, self.ends, self.show, self.seen = model, ends, show, 0

    def learn_many(self, X: Any, y: Any, **keywords: Any) -> None:
        self.model.learn_many(X, y, **keywords)
        self.seen += len(y)
        if self.seen in self.ends:
            self.model.flush()
        self.show(self.seen)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)
