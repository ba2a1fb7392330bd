"""The methods: frozen settings of the objective. Each is also known by its `name`."""

from typing import Annotated as _Annotated
from typing import ClassVar as _ClassVar

import pydantic as _pydantic

from streamvcl._config import Config as _Config
from streamvcl._recipe import Anchoring as _Anchoring
from streamvcl._recipe import Recipe as _Recipe
from streamvcl._recipe import Rehearsal as _Rehearsal

__all__ = [
    "EWC",
    "TDUCB",
    "TDUCL",
    "TDVCL",
    "UCB",
    "UCL",
    "VCL",
    "BatchMLE",
    "KronTDVCL",
    "Method",
    "NStepVCL",
    "OnlineEWC",
    "OnlineMLE",
    "VCLCoreset",
    "VCLReplay",
]

_Horizon = _Annotated[int, _pydantic.Field(ge=1)]
_Share = _Annotated[float, _pydantic.Field(ge=0, le=1)]
_Positive = _Annotated[float, _pydantic.Field(gt=0)]
_LogVariance = _Annotated[float, _pydantic.Field(ge=-40, le=10)]


class Method(_Config):
    """The type of all methods. Only those of this module can be used, and saved."""

    name: _ClassVar[str]

    def _recipe(self) -> _Recipe:
        raise NotImplementedError


class _Variational(Method):
    tau: _Positive = 0.05
    prior_log_variance: _LogVariance | None = None
    smoothing: _Share = 0.1


class TDVCL(_Variational):
    """TD(lambda)-VCL with a mean-field posterior (Melo, Abate and Gal, arXiv 2410.07812).

    Maximises sum_i a_i E_q[log p(D_(t-i))] - tau sum_i c_i KL(q || q_(t-i-1)) over the last `n`
    updates, with c_i proportional to `lam`^i and a_i = c_i + c_(i+1) + ...

    Parameters
    ----------
    n
        How many past posteriors, and chunks, take part.
    lam
        How quickly older ones are discounted: 0 is VCL, 1 is the n-step objective.
    tau
        The weight of the KL against a likelihood that is summed over rows. 1 is Bayes' rule.
    prior_log_variance
        Of every weight. By default the variance is 1 / (4 fan-in) in each layer.
    smoothing
        The share of the uniform distribution in the labels at which curvature is measured.

    """

    name = "td-vcl"
    n: _Horizon = 8
    lam: _Share = 0.5

    def _recipe(self) -> _Recipe:
        return _Recipe(**dict(self))


class KronTDVCL(_Variational):
    """`TDVCL`'s objective and parameters over a Kronecker-factored Gaussian.

    It keeps the correlations between the weights of a layer (Ritter, Botev and Barber, 2018), so
    little is lost at each update and the size of the chunks hardly matters.
    """

    name = "kron-td-vcl"
    n: _Horizon = 4
    lam: _Share = 0.5
    tau: _Positive = 0.03

    def _recipe(self) -> _Recipe:
        return _Recipe(**dict(self), factored=True)


class NStepVCL(_Variational):
    """`TDVCL` with lambda = 1: c_i = 1 / n and a_i = (n - i) / n."""

    name = "n-step-vcl"
    n: _Horizon = 5

    def _recipe(self) -> _Recipe:
        return _Recipe(**dict(self), lam=1.0)


class VCL(_Variational):
    """Maximises E_q[log p(D_t)] - tau KL(q || q_(t-1)), and replays nothing: `TDVCL` with n = 1.

    As published it is untempered. A `tau` near 0.1 usually does better.
    """

    name = "vcl"
    tau: _Positive = 1.0

    def _recipe(self) -> _Recipe:
        return _Recipe(**dict(self))


class VCLCoreset(_Variational):
    """`VCL` with the replayed rows held out of the posterior (Nguyen et al., 2018).

    A copy that is refined on them predicts. Rows are learned when they leave the coreset.
    """

    name = "vcl-coreset"
    tau: _Positive = 1.0

    def _recipe(self) -> _Recipe:
        return _Recipe(**dict(self), rehearsal=_Rehearsal.CORESET)


class VCLReplay(_Variational):
    """A control: `TDVCL`'s weighted replay, with a single KL to the last posterior."""

    name = "vcl-replay"
    n: _Horizon = 8
    lam: _Share = 0.5

    def _recipe(self) -> _Recipe:
        return _Recipe(**dict(self), anchoring=_Anchoring.LATEST)


class UCB(Method):
    """`VCL` with each mean's step multiplied by `alpha` * sigma (Ebrahimi et al., 2020).

    Weights that the posterior is sure of move slowly. It needs a `PaperSolver`.
    """

    name = "ucb"
    alpha: _Positive = 10.0
    tau: _Positive = 0.05
    prior_log_variance: _LogVariance | None = None

    def _recipe(self) -> _Recipe:
        return _Recipe(
            tau=self.tau, prior_log_variance=self.prior_log_variance, step_alpha=self.alpha
        )


class TDUCB(UCB):
    """`UCB`'s step rule on `TDVCL`'s objective."""

    name = "td-ucb"
    n: _Horizon = 3
    lam: _Share = 0.9

    def _recipe(self) -> _Recipe:
        return super()._recipe()._replace(n=self.n, lam=self.lam)


class UCL(Method):
    """One variance for each unit, and a penalty that it sets (Ahn et al., 2019).

    Deviations start at s = fan-in^-1/2, and biases are deterministic. With bars for the last
    posterior, a unit's strength is s / bar sigma_i, and L_ij is the larger strength of the two
    units that a weight joins. Against the summed loss of a batch, each layer's penalty is

        sum L_ij^2 d_ij^2 / 2  +  s^2 sum (bar m_ij / bar sigma_i)^2 |d_ij|
            +  (beta / 2) sum_i (u_i - log u_i + sigma_i^2 - log sigma_i^2)

    where d = m - bar m and u = sigma^2 / bar sigma^2. Towards the first weights the first term is
    scaled by 0.01 and the second is off. It needs a `PaperSolver`.
    """

    name = "ucl"
    beta: _Positive = 0.03

    def _recipe(self) -> _Recipe:
        return _Recipe(unit_beta=self.beta)


class TDUCL(UCL):
    """`UCL`'s penalty summed over the window with `TDVCL`'s c_i, and `TDVCL`'s replay."""

    name = "td-ucl"
    n: _Horizon = 8
    lam: _Share = 0.5

    def _recipe(self) -> _Recipe:
        return super()._recipe()._replace(n=self.n, lam=self.lam)


_FISHER = _Recipe(tau=1.0, prior_log_variance=20.0, samples_weights=False)  # a flat prior


class EWC(Method):
    """A point estimate held to the weights after each chunk (Kirkpatrick et al., 2017).

    The penalty is (`strength` / 2) sum_k F_k (theta - theta_k)^2, with F_k the diagonal Fisher of
    chunk k. The loss and the Fisher are both summed over rows, so chunks may differ in size.
    """

    name = "ewc"
    strength: _Positive = 10.0

    def _recipe(self) -> _Recipe:
        return _FISHER._replace(strength=self.strength, anchoring=_Anchoring.EVERY_CHUNK, carried=0)


class OnlineEWC(Method):
    """`EWC` centred on the latest weights, with F <- `decay` F + F_new (Schwarz et al., 2018)."""

    name = "online-ewc"
    strength: _Positive = 10.0
    decay: _Share = 1.0

    def _recipe(self) -> _Recipe:
        return _FISHER._replace(strength=self.strength, carried=self.decay)


class OnlineMLE(Method):
    """A plain network, trained on the current chunk alone."""

    name = "online-mle"

    def _recipe(self) -> _Recipe:
        return _Recipe(samples_weights=False)


class BatchMLE(Method):
    """A plain network, trained on the current chunk with the replayed rows mixed in."""

    name = "batch-mle"

    def _recipe(self) -> _Recipe:
        return _Recipe(samples_weights=False, rehearsal=_Rehearsal.UNWEIGHTED)


_BY_NAME: dict[str, type[Method]] = {
    method.name: method
    for method in (
        *(OnlineMLE, BatchMLE, EWC, OnlineEWC, VCL, VCLCoreset, VCLReplay),
        *(NStepVCL, TDVCL, UCL, TDUCL, UCB, TDUCB, KronTDVCL),
    )
}


def _resolve(method: Method | str) -> Method:
    if isinstance(method, Method) and type(method) in _BY_NAME.values():
        return method
    if isinstance(method, str) and method in _BY_NAME:
        return _BY_NAME[method]()
    raise ValueError(
        f"method must be an object from streamvcl.methods or one of {', '.join(_BY_NAME)}; "
        f"not {method!r}"
    )
