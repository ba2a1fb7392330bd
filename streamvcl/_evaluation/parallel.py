"""Runs trials one after another, or as Ray tasks, with one thread each."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from logging import ERROR
from typing import Any, TypeVar
from unittest import mock

import torch
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")

RETRIES = 3  # of a trial whose worker died

# `ray.init` has no arguments for these.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
# Even with statistics off, Ray asks the clouds' metadata servers where it is running. A proxy
# without a host stops those requests before they are sent.
NO_HTTP = {"http_proxy": "http://", "no_proxy": "localhost,127.0.0.1"}


def run_trials(
    trials: Sequence[Callable[[], Result]], workers: int, address: str | None
) -> Generator[tuple[int, Result], None, None]:
    """Yield each trial's position and result as it ends. At most `workers` run at once."""
    if workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")
    if workers == 1 and address is None:
        yield from enumerate(_on_one_thread(trial, {}) for trial in trials)
        return
    with _ray(workers, address) as (ray, environment):
        gpus = ray.cluster_resources().get("GPU", 0)
        share = 1 / -(-workers // gpus) if gpus else 0
        task = ray.remote(num_cpus=1, num_gpus=share, max_retries=RETRIES, max_calls=0)(
            _on_one_thread
        )
        waiting = list(enumerate(trials))[::-1]
        running: dict[Any, int] = {}
        while waiting or running:
            while waiting and len(running) < workers:
                position, trial = waiting.pop()
                running[task.remote(trial, environment)] = position
            (done,), _ = ray.wait(list(running))
            yield running.pop(done), ray.get(done)


def _on_one_thread(trial: Callable[[], Result], environment: Mapping[str, str | None]) -> Result:
    """The number of threads changes a product's last bits, and so a trial's result."""
    with _environment(environment), threadpool_limits(1), ExitStack() as after:
        after.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        return trial()


@contextmanager
def _ray(workers: int, address: str | None) -> Iterator[tuple[Any, dict[str, str | None]]]:
    """Ray, and the variables that its workers must get back. One that is running is used as is."""
    try:
        import ray
    except ImportError:
        raise ImportError("workers need Ray: install streamvcl[ray]") from None
    if ray.is_initialized():
        yield ray, {}
        return
    try:
        if address:
            ray.init(address, logging_level=ERROR)
        else:
            with _on_loopback():
                ray.init("local", num_cpus=workers, include_dashboard=False, logging_level=ERROR)
        yield ray, {} if address else {name: os.environ.get(name) for name in NO_HTTP}
    finally:
        ray.shutdown()


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Ray's processes read the variables. In this one it read them when it was imported."""
    already_read = mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    with _environment(ON_LOOPBACK | NO_HTTP), already_read:
        yield


@contextmanager
def _environment(values: Mapping[str, str | None]) -> Iterator[None]:
    def put(values: Mapping[str, str | None]) -> None:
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
