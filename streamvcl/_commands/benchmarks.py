"""The paper's benchmarks: their streams, their limits, our settings and its published figures."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

import streams
from streamvcl._commands import tuned
from streamvcl._commands.alexnets import alexnet, compact_alexnet
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._training.replay import RecentChunks

ALEXNETS = {"compact-alexnet": compact_alexnet, "alexnet": alexnet}
UNTIL_FLUSHED = 10**9  # a chunk size that leaves the cuts to the task boundaries

# Final accuracy in hundredths, as (mean, two standard deviations), on: streaming permuted MNIST,
# permuted MNIST, split MNIST, split notMNIST, CIFAR100-10 and TinyImageNet-10.
_PAPER: dict[str, list[tuple[int, ...]]] = {
    "online-mle": [(54, 9), (40, 8), (57, 6), (51, 4), (52, 4), (44, 3)],
    "batch-mle": [(64, 9), (51, 6), (59, 3), (50, 6), (54, 7), (51, 3)],
    "vcl": [(82, 5), (78, 4), (64, 11), (51, 6), (66, 1), (51, 2)],
    "vcl-coreset": [(85, 4), (81, 3), (62, 3), (51, 7), (65, 2), (54, 2)],
    "n-step-vcl": [(89, 2), (88, 2), (67, 4), (58, 8), (69, 2), (56, 2)],
    "td-vcl": [(89, 2), (89, 2), (66, 2), (58, 9), (71, 1), (56, 2)],
    "ucl": [(), (73, 12), (66, 6), (52, 4), (62, 2), (50, 3)],
    "td-ucl": [(), (84, 4), (70, 4), (51, 6), (67, 3), (56, 1)],
    "ucb": [(), (83, 2), (75, 10), (61, 5), (66, 1), (42, 3)],
    "td-ucb": [(), (88, 2), (80, 3), (63, 3), (70, 1), (47, 2)],
}


def _paper(column: int) -> dict[str, list[float]]:
    return {name: [value / 100 for value in row[column]] for name, row in _PAPER.items()}


class Benchmark(NamedTuple):
    stream: Callable[..., Any]
    hidden: tuple[int, ...] | None  # None for an AlexNet
    replay: RecentChunks
    tuned: tuned.Hyperparameters
    paper: Mapping[str, list[float]]
    caveat: str = ""
    is_streaming: bool = False
    samples: int | None = None

    def model(
        self, method: str, stream: Any, seed: int, device: str, alexnet: str | None = None
    ) -> ContinualClassifier:
        tasks = len(stream.task_ends)
        network: tuple[int, ...] | torch.nn.Module | None = self.hidden
        chosen, solver = self.tuned.of(method)
        if network is None:
            side = next(stream.iter_batches(1))[0].shape[-1]
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(seed)
                build = ALEXNETS[alexnet or "compact-alexnet"]
                network = build(side, tasks * stream.n_classes)
        return ContinualClassifier(
            network,
            chosen,
            chunk_size=stream.n_samples // tasks if self.is_streaming else UNTIL_FLUSHED,
            replay=self.replay,
            solver=solver,
            samples=self.samples,
            short_term=False,
            detect_drift=False,
            device=device,
            seed=seed,
        )


_WITH_BOUNDARIES = {
    "permuted-mnist-hard": Benchmark(
        streams.PermutedMNISTHard,
        (100, 100),
        RecentChunks(chunks=2, rows=200),
        tuned.PERMUTED_MNIST,
        _paper(1),
    ),
    "split-mnist-hard": Benchmark(
        streams.SplitMNISTHard,
        (256, 256),
        RecentChunks(chunks=1, rows=40),
        tuned.SPLIT_MNIST,
        _paper(2),
    ),
    "split-notmnist-hard": Benchmark(
        streams.SplitNotMNISTHard,
        (150, 150, 150, 150),
        RecentChunks(chunks=1, rows=40),
        tuned.SPLIT_NOTMNIST,
        _paper(3),
        caveat="Not comparable: the paper uses the large notMNIST.",
    ),
    "cifar100-10": Benchmark(
        streams.SplitCIFAR100,
        None,
        RecentChunks(chunks=10, rows=200),
        tuned.IMAGES,
        _paper(4),
        caveat="The paper uses --network alexnet, and up to 100 epochs.",
        samples=0,
    ),
    "tinyimagenet-10": Benchmark(
        streams.SplitTinyImageNet,
        None,
        RecentChunks(chunks=3, rows=200),
        tuned.IMAGES,
        _paper(5),
        caveat="The paper uses --network alexnet, up to 100 epochs, and all 100,000 images.",
        samples=0,
    ),
}

BENCHMARKS = _WITH_BOUNDARIES | {
    f"streaming-{name}": benchmark._replace(
        is_streaming=True, paper=_paper(0) if name == "permuted-mnist-hard" else {}, caveat=""
    )
    for name, benchmark in _WITH_BOUNDARIES.items()
}
