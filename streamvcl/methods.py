"""The methods: frozen settings of the objective. Each is also known by its `name`."""

from typing import Annotated as _Annotated
from typing import ClassVar as _ClassVar

import pydantic as _pydantic

from streamvcl._config import Config as _Config
from streamvcl._learner import Recipe as _Recipe

__all__ = ["TDVCL", "VCL", "KronTDVCL", "Method", "NStepVCL", "OnlineMLE"]

_Horizon = _Annotated[int, _pydantic.Field(ge=1)]
_Share = _Annotated[float, _pydantic.Field(ge=0, le=1)]
_Positive = _Annotated[float, _pydantic.Field(gt=0)]
_LogVariance = _Annotated[float, _pydantic.Field(ge=-40, le=10)]


class Method(_Config):
    """The base of all methods."""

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


class OnlineMLE(Method):
    """A plain network, trained on the current chunk alone."""

    name = "online-mle"

    def _recipe(self) -> _Recipe:
        return _Recipe(samples_weights=False)


_BY_NAME: dict[str, type[Method]] = {
    method.name: method for method in (KronTDVCL, TDVCL, NStepVCL, VCL, OnlineMLE)
}


def _resolve(method: Method | str) -> Method:
    if isinstance(method, tuple(_BY_NAME.values())):
        return method
    if isinstance(method, str) and method in _BY_NAME:
        return _BY_NAME[method]()
    raise ValueError(
        f"method must be an object from streamvcl.methods or one of {', '.join(_BY_NAME)}; "
        f"not {method!r}"
    )
