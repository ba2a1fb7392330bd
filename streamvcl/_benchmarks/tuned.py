"""Each benchmark's settings, chosen on validation rows. A method not listed has its defaults."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from streamvcl import methods as m
from streamvcl._benchmarks import named
from streamvcl._estimators import convnet_defaults
from streamvcl._variational.solvers import PaperSolver, Solver


class Hyperparameters(NamedTuple):
    methods: list[m.Method]
    solver: Solver = Solver()
    paper_solver: PaperSolver = PaperSolver(max_epochs=20)  # for UCL and UCB
    own_solvers: Mapping[str, Solver | PaperSolver] = {}

    def of(self, name: str) -> tuple[m.Method, Solver | PaperSolver]:
        known = (method for method in self.methods if method.name == name)
        method = next(known, None) or named.method(name)
        shared = self.solver if Solver in method.compose().solvers else self.paper_solver
        return method, self.own_solvers.get(name, shared)


PERMUTED_MNIST = Hyperparameters(
    [
        m.EWC(strength=30),
        m.KronTDVCL(tau=0.03),
        m.UCB(alpha=1.5, tau=0.1, prior_log_variance=-6),
        m.TDUCB(alpha=1.5, tau=0.1, prior_log_variance=-6, n=8, lam=0.5),
    ],
    paper_solver=PaperSolver(max_epochs=6, learning_rate=2e-3),
    own_solvers={
        # With no anchor, a low rate is all that slows forgetting.
        **dict.fromkeys(["online-mle", "batch-mle"], Solver(epochs=1, learning_rate=3e-4)),
        # Variances need a high rate to settle in six epochs; alpha * sigma slows the means again.
        **dict.fromkeys(["ucb", "td-ucb"], PaperSolver(max_epochs=6, learning_rate=0.04)),
    },
)

_digits: dict[str, Any] = {"n": 4, "tau": 0.3, "smoothing": 0.5, "prior_log_variance": -3}
SPLIT_MNIST = Hyperparameters(
    [
        m.VCLReplay(**_digits, lam=0.8),
        m.NStepVCL(**_digits),
        m.TDVCL(**_digits, lam=0.8),
        m.TDUCL(n=2, lam=0.9),
        m.UCB(alpha=1, tau=0.5, prior_log_variance=-10),
        m.TDUCB(n=2, alpha=1, tau=0.5, prior_log_variance=-10),
        m.KronTDVCL(n=2, lam=0.9, tau=0.1, smoothing=0.3, prior_log_variance=-2),
    ],
    Solver(epochs=3),
    own_solvers={
        **dict.fromkeys(["ucl", "td-ucl"], PaperSolver(max_epochs=2, learning_rate=3e-4)),
        "kron-td-vcl": Solver(epochs=8),
    },
)

_letters: dict[str, Any] = {"tau": 0.01, "smoothing": 0.3, "prior_log_variance": -8}
SPLIT_NOTMNIST = Hyperparameters(
    [
        m.VCLReplay(**_letters, n=3),
        m.NStepVCL(**_letters),
        m.TDVCL(**_letters, n=3),
        m.TDUCL(n=3),
        m.UCB(alpha=3, tau=0.01, prior_log_variance=-8),
        m.TDUCB(alpha=3, tau=0.01, prior_log_variance=-8),
        m.KronTDVCL(**_letters),
    ],
    Solver(epochs=10),
    own_solvers=dict.fromkeys(["ucl", "td-ucl"], PaperSolver(max_epochs=5)),
)

_images: dict[str, Any] = {"tau": 5e-4, "smoothing": 0.8, "prior_log_variance": -10}
_epochs = partial(
    Solver, learning_rate=5e-4, batch_size=96, replay_batch_size=16, curvature_rows=500
)
ALEXNET = Hyperparameters(
    [
        m.VCL(**_images),
        m.TDVCL(**_images, n=10),
        m.KronTDVCL(n=10, tau=1e-4, smoothing=0.3, prior_log_variance=-11),
    ],
    _epochs(epochs=6),
    own_solvers={  # some 50 minutes of one core each
        "td-vcl": _epochs(epochs=14),
        "kron-td-vcl": _epochs(epochs=12, learning_rate=1e-3),
    },
)

_convnet: dict[str, Any] = {"tau": 1e-5, "prior_log_variance": -12}
_ten_epochs = partial(Solver, epochs=10, learning_rate=1.5e-3, batch_size=64, curvature_rows=500)
CONVNET = Hyperparameters(
    [
        m.VCL(**_convnet),
        m.TDVCL(**_convnet, n=10, lam=0.9, smoothing=0.05),
        m.KronTDVCL(**_convnet, n=10, smoothing=0.3),
    ],
    _ten_epochs(replay_batch_size=16),
    own_solvers={"td-vcl": _ten_epochs(replay_batch_size=48)},  # it leans on the replay
)

# The defaults. Plain replay gets as many kept rows in a step as label shift gives the others.
NEW_CLASSES = Hyperparameters(
    [],
    convnet_defaults.SOLVER,
    own_solvers={"batch-mle": convnet_defaults.SOLVER.model_copy(update={"replay_batch_size": 64})},
)
