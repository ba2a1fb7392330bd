"""Runs trials one after another, or as Ray tasks, with one thread each."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")

RETRIES = 3  # of a trial whose worker died

# Ray reads these when it is imported or started, and has no arguments for them.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
# Even with statistics off, Ray asks the clouds' metadata servers where it is running. A proxy
# without a host stops those requests before they are sent.
NO_HTTP = {"http_proxy": "http://", "no_proxy": "localhost,127.0.0.1"}


def run_trials(
    trials: Sequence[Callable[[], Result]], workers: int, address: str | None
) -> Iterator[tuple[int, Result]]:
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
        waiting, running = list(enumerate(trials))[::-1], {}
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
    """Ray, and the variables that its workers must get back. A Ray that is running is used as is."""
    ours = {} if address else ON_LOOPBACK | NO_HTTP
    before = {name: os.environ.get(name) for name in ours.keys() & NO_HTTP.keys()}
    with ExitStack() as after:
        with _environment(ours):
            try:
                import ray
            except ImportError:
                raise ImportError("workers need Ray: install streamvcl[ray]") from None
            if ray.is_initialized():
                before = {}
            else:
                after.callback(ray.shutdown)
                local = {"num_cpus": workers, "include_dashboard": False}
                ray.init(address or "local", logging_level="error", **({} if address else local))
        yield ray, before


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
