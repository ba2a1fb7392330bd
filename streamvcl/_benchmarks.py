"""The paper's benchmarks: their streams, their limits and its published figures."""

from collections.abc import Callable
from typing import Any, NamedTuple

import streams
from streamvcl._classifier import ContinualClassifier
from streamvcl._replay import RecentChunks

UNTIL_FLUSHED = 10**9  # a chunk size that leaves the cuts to the task boundaries


class Benchmark(NamedTuple):
    stream: Callable[..., Any]
    hidden: tuple[int, ...]
    replay: RecentChunks
    chunk_size: int
    paper: dict[str, tuple[float, float]]  # final accuracy: mean, and two standard deviations

    def model(self, method: str, seed: int, device: str) -> ContinualClassifier:
        return ContinualClassifier(
            self.hidden,
            method,
            chunk_size=self.chunk_size,
            replay=self.replay,
            short_term=False,
            detect_drift=False,
            device=device,
            seed=seed,
        )


BENCHMARKS = {
    "streaming-permuted-mnist-hard": Benchmark(
        streams.StreamingPermutedMNISTHard,
        hidden=(100, 100),
        replay=RecentChunks(chunks=2, rows=200),
        chunk_size=60_000,
        paper={
            "online-mle": (0.54, 0.09),
            "vcl": (0.82, 0.05),
            "n-step-vcl": (0.89, 0.02),
            "td-vcl": (0.89, 0.02),
        },
    ),
    "permuted-mnist-hard": Benchmark(
        streams.PermutedMNISTHard,
        hidden=(100, 100),
        replay=RecentChunks(chunks=2, rows=200),
        chunk_size=UNTIL_FLUSHED,
        paper={
            "online-mle": (0.40, 0.08),
            "vcl": (0.78, 0.04),
            "n-step-vcl": (0.88, 0.02),
            "td-vcl": (0.89, 0.02),
        },
    ),
}
