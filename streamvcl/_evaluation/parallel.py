"""Runs trials one after another, or as Ray tasks, with one thread each."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from logging import ERROR
from typing import Any, TypeVar

import torch
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")
Environment = Mapping[str, str | None]

RETRIES = 3  # of a trial whose worker died

# `ray.init` has no arguments for these, and Ray reads them once, when it is imported.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
# Even with statistics off, Ray asks the clouds' metadata servers where it is running. A proxy
# without a host stops those requests before they are sent.
NO_HTTP = {"http_proxy": "http://", "no_proxy": "localhost,127.0.0.1"}


_driven: list[Generator[Any, None, None]] = []  # in a driver's process: the results to come


def run_trials(
    trials: Sequence[Callable[[], Result]], workers: int, address: str | None, *, on_cpu: bool
) -> Generator[tuple[int, Result], None, None]:
    """Yield each trial's position and result as it ends. At most `workers` run at once.

    Unless they are all `on_cpu`, they share Ray's GPUs. A Ray that is running is used as it is.
    """
    if workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")
    if workers == 1 and address is None:
        yield from enumerate(_on_one_thread(trial, {}) for trial in trials)
    elif _ray().is_initialized() or address:
        yield from _as_tasks(trials, workers, address, on_cpu, {})
    else:
        # This process may have imported Ray already, so a fresh one starts it.
        theirs = {name: os.environ.get(name) for name in NO_HTTP}
        with ProcessPoolExecutor(1, env=ON_LOOPBACK | NO_HTTP) as driver:
            driver.submit(_drive, trials, workers, None, on_cpu, theirs).result()
            try:
                yield from (driver.submit(_next_result).result() for _ in trials)
            finally:
                driver.submit(_stop).result()


def _drive(*arguments: Any) -> None:
    _driven.append(_as_tasks(*arguments))


def _next_result() -> Any:
    return next(_driven[0])


def _stop() -> None:
    _driven.pop().close()


def _as_tasks(
    trials: Sequence[Callable[[], Result]],
    workers: int,
    address: str | None,
    on_cpu: bool,
    environment: Environment,
) -> Generator[tuple[int, Result], None, None]:
    ray = _ray()
    with ExitStack() as after:
        if not ray.is_initialized():
            after.callback(ray.shutdown)
            local = {} if address else {"num_cpus": workers, "include_dashboard": False}
            ray.init(address or "local", logging_level=ERROR, **local)
        gpus = 0 if on_cpu else ray.cluster_resources().get("GPU", 0)
        share = 1 / -(-workers // gpus) if gpus else 0
        # Ray's own retries have no end if a worker is killed for memory.
        task = ray.remote(num_cpus=1, num_gpus=share, max_retries=0, max_calls=0)(_on_one_thread)
        errors = ray.exceptions
        deaths = errors.WorkerCrashedError, errors.OutOfMemoryError, errors.NodeDiedError
        waiting = [(position, RETRIES) for position in reversed(range(len(trials)))]
        running: dict[Any, tuple[int, int]] = {}
        while waiting or running:
            while waiting and len(running) < workers:
                position, retries = waiting.pop()
                running[task.remote(trials[position], environment)] = position, retries
            (done,), _ = ray.wait(list(running))
            position, retries = running.pop(done)
            try:
                yield position, ray.get(done)
            except deaths:
                if not retries:
                    raise
                waiting.append((position, retries - 1))


def _on_one_thread(trial: Callable[[], Result], environment: Environment) -> Result:
    """The number of threads changes a product's last bits, and so a trial's result."""
    with _environment(environment), threadpool_limits(1), ExitStack() as after:
        after.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        return trial()


def _ray() -> Any:
    try:
        import ray
    except ImportError:
        raise ImportError("workers need Ray: install streamvcl[ray]") from None
    return ray


@contextmanager
def _environment(values: Environment) -> Iterator[None]:
    def put(values: Environment) -> None:
        for name, value in values.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    put(values)
    try:
        yield
    finally:
        put(before)
