"""The benchmarks: their streams, their limits, our settings and the paper's figures."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from torch import Tensor, nn

import streams
from streamvcl._benchmarks import tuned
from streamvcl._benchmarks.convnets import alexnet, compact_alexnet, convnet, flip_and_shift
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._shared.isolation import Draws
from streamvcl._variational.replay import RecentChunks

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


class Setup(NamedTuple):
    """A network, and what goes with it."""

    network: tuple[int, ...] | Callable[[int, int], nn.Module]  # given a side, and the outputs
    tuned: tuned.Hyperparameters
    departures: str = ""  # from the paper's protocol
    augment: Callable[[Tensor], Tensor] | None = None
    samples: int | None = None


IMAGE_SETUPS = {
    "compact-alexnet": Setup(
        compact_alexnet, tuned.ALEXNET, "a smaller AlexNet, and fewer epochs", samples=0
    ),
    "alexnet": Setup(alexnet, tuned.ALEXNET, "fewer epochs", samples=0),
    "convnet": Setup(
        convnet, tuned.CONVNET, "another network, and augmentation", flip_and_shift, samples=0
    ),
}


class Benchmark(NamedTuple):
    stream: Callable[..., Any]
    own_setup: Setup | None  # None if it is one of `IMAGE_SETUPS`
    replay: RecentChunks | int  # a number leaves the chunks and drift to the defaults too
    paper: Mapping[str, list[float]]
    caveat: str = ""
    is_streaming: bool = False
    usual_methods: tuple[str, ...] = ("td-vcl",)

    @property
    def is_the_papers(self) -> bool:
        """Whether a chunk is about a task, and the stream ends with a flush."""
        return isinstance(self.replay, RecentChunks)

    def setup(self, network: str | None = None) -> Setup:
        return self.own_setup or IMAGE_SETUPS[network or "compact-alexnet"]

    def settings(self, method: str, network: str | None = None) -> dict[str, Any]:
        """The estimator's arguments that do not depend on the data."""
        setup = self.setup(network)
        chosen, solver = setup.tuned.of(method)
        own = {"method": chosen, "solver": solver, "replay": self.replay, "samples": setup.samples}
        return own | {"augment": setup.augment, "detect_drift": not self.is_the_papers}

    def network(self, stream: Any, seed: int, name: str | None = None) -> Any:
        if isinstance(build := self.setup(name).network, tuple):
            return build
        X, _, *heads = next(stream.iter_batches(1))
        with Draws(seed):
            return build(X.shape[-1], stream.n_classes * (len(stream.task_ends) if heads else 1))

    def model(
        self, method: str, stream: Any, seed: int, device: str, network: str | None = None
    ) -> ContinualClassifier:
        a_task = stream.n_samples // len(stream.task_ends)
        chunk_size = a_task if self.is_streaming else UNTIL_FLUSHED
        return ContinualClassifier(
            self.network(stream, seed, network),
            chunk_size=chunk_size if self.is_the_papers else None,
            device=device,
            seed=seed,
            **self.settings(method, network),
        )


_WITH_BOUNDARIES = {
    "permuted-mnist-hard": Benchmark(
        streams.PermutedMNISTHard,
        Setup((100, 100), tuned.PERMUTED_MNIST),
        RecentChunks(chunks=2, rows=200),
        _paper(1),
    ),
    "split-mnist-hard": Benchmark(
        streams.SplitMNISTHard,
        Setup((256, 256), tuned.SPLIT_MNIST),
        RecentChunks(chunks=1, rows=40),
        _paper(2),
    ),
    "split-notmnist-hard": Benchmark(
        streams.SplitNotMNISTHard,
        Setup((150, 150, 150, 150), tuned.SPLIT_NOTMNIST),
        RecentChunks(chunks=1, rows=40),
        _paper(3),
        caveat="Not comparable: the paper uses the large notMNIST.",
    ),
    "cifar100-10": Benchmark(
        streams.SplitCIFAR100,
        None,
        RecentChunks(chunks=10, rows=200),
        _paper(4),
    ),
    "tinyimagenet-10": Benchmark(
        streams.SplitTinyImageNet,
        None,
        RecentChunks(chunks=3, rows=200),
        _paper(5),
        caveat="The paper uses all 100,000 images.",
    ),
}

BENCHMARKS = _WITH_BOUNDARIES | {
    f"streaming-{name}": benchmark._replace(
        is_streaming=True, paper=_paper(0) if name == "permuted-mnist-hard" else {}
    )
    for name, benchmark in _WITH_BOUNDARIES.items()
}
BENCHMARKS["class-incremental-cifar100"] = Benchmark(
    streams.ClassIncrementalCIFAR100,
    Setup(convnet, tuned.NEW_CLASSES, augment=flip_and_shift, samples=0),
    replay=1000,
    paper={},
    is_streaming=True,
    usual_methods=("kron-td-vcl", "batch-mle"),
)
