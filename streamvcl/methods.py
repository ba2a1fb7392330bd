"""The methods: each a short composition of `streamvcl.parts`, and also known by its `name`."""

from typing import ClassVar as _ClassVar

from streamvcl import parts as _parts
from streamvcl._shared.config import Default as _Default
from streamvcl._shared.config import Extensible as _Extensible
from streamvcl._shared.config import Horizon as _Horizon
from streamvcl._shared.config import LogVariance as _LogVariance
from streamvcl._shared.config import Positive as _Positive
from streamvcl._shared.config import Share as _Share

__all__ = [
    "EWC",
    "TDUCB",
    "TDUCL",
    "TDVCL",
    "UCB",
    "UCL",
    "VCL",
    "Analytic",
    "BatchMLE",
    "KronTDVCL",
    "Method",
    "NStepVCL",
    "OnlineEWC",
    "OnlineMLE",
    "VCLCoreset",
    "VCLReplay",
]


class Method(_Extensible):
    """The type of all methods. Your own is a subclass whose fields are its settings.

    Examples
    --------
    >>> from streamvcl import methods, parts

    >>> class ReplayEWC(methods.Method):
    ...     strength: float = 10.0
    ...
    ...     def compose(self):
    ...         return parts.Composition(
    ...             family=parts.PointEstimate(),
    ...             penalty=parts.OnlineFisher(strength=self.strength),
    ...             rehearsal=parts.WeightedReplay(n=4),
    ...         )

    >>> ReplayEWC(strength=3).compose().penalty
    OnlineFisher(strength=3.0, decay=1.0)

    """

    name: _ClassVar[str]

    def compose(self) -> _parts.Composition:
        """The method's parts. It is called once, when a model is built."""
        raise NotImplementedError(f"{type(self).__name__} must define compose()")


class _Variational(Method):
    tau: _Positive = _Default(0.05)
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
        Of every weight. By default the variance is 1 / (4 fan-in) in each layer. For a fresh
        convnet the default is -11, and the default `tau` is then 1e-4. A `tau` that you
        give is used as it is: above 1e-4, it widens that prior's variance in proportion.
    smoothing
        The share of the uniform distribution in the labels at which curvature is measured.

    """

    name = "td-vcl"
    n: _Horizon = 8
    lam: _Share = 0.5

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.MeanField(prior_log_variance=self.prior_log_variance),
            penalty=_parts.KL(tau=self.tau, n=self.n, lam=self.lam, smoothing=self.smoothing),
            rehearsal=_parts.WeightedReplay(n=self.n, lam=self.lam),
        )


class KronTDVCL(_Variational):
    """`TDVCL`'s objective and parameters over a Kronecker-factored Gaussian.

    It keeps the correlations between the weights of a layer (Ritter, Botev and Barber, 2018), so
    little is lost at each update and the size of the chunks hardly matters.

    Given neither `tau` nor a prior, the built-in network learns `tau` from the evidence.
    """

    name = "kron-td-vcl"
    n: _Horizon = 4
    lam: _Share = 0.5

    def compose(self) -> _parts.Composition:
        is_open = isinstance(self.tau, _Default) and self.prior_log_variance is None
        return _parts.Composition(
            family=_parts.Kronecker(prior_log_variance=self.prior_log_variance),
            penalty=_parts.KL(
                tau=self.tau, n=self.n, lam=self.lam, smoothing=self.smoothing, learn_tau=is_open
            ),
            rehearsal=_parts.WeightedReplay(n=self.n, lam=self.lam),
        )


class NStepVCL(_Variational):
    """`TDVCL` with lambda = 1: c_i = 1 / n and a_i = (n - i) / n."""

    name = "n-step-vcl"
    n: _Horizon = 5

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.MeanField(prior_log_variance=self.prior_log_variance),
            penalty=_parts.KL(tau=self.tau, n=self.n, lam=1, smoothing=self.smoothing),
            rehearsal=_parts.WeightedReplay(n=self.n, lam=1),
        )


class VCL(_Variational):
    """Maximises E_q[log p(D_t)] - tau KL(q || q_(t-1)), and replays nothing: `TDVCL` with n = 1.

    As published it is untempered. A `tau` near 0.1 usually does better.
    """

    name = "vcl"
    tau: _Positive = _Default(1.0)

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.MeanField(prior_log_variance=self.prior_log_variance),
            penalty=_parts.KL(tau=self.tau, smoothing=self.smoothing),
        )


class VCLCoreset(_Variational):
    """`VCL` with the replayed rows held out of the posterior (Nguyen et al., 2018).

    A copy that is refined on them predicts. Rows are learned when they leave the coreset.
    """

    name = "vcl-coreset"
    tau: _Positive = _Default(1.0)

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.MeanField(prior_log_variance=self.prior_log_variance),
            penalty=_parts.KL(tau=self.tau, smoothing=self.smoothing),
            rehearsal=_parts.Coreset(),
        )


class VCLReplay(_Variational):
    """A control: `TDVCL`'s weighted replay, with a single KL to the last posterior."""

    name = "vcl-replay"
    n: _Horizon = 8
    lam: _Share = 0.5

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.MeanField(prior_log_variance=self.prior_log_variance),
            penalty=_parts.KL(tau=self.tau, smoothing=self.smoothing),
            rehearsal=_parts.WeightedReplay(n=self.n, lam=self.lam),
        )


class UCB(Method):
    """`VCL` with each mean's step multiplied by `alpha` * sigma (Ebrahimi et al., 2020).

    Weights that the posterior is sure of move slowly. It needs a `PaperSolver`.
    """

    name = "ucb"
    alpha: _Positive = 10.0
    tau: _Positive = _Default(0.05)
    prior_log_variance: _LogVariance | None = None

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.MeanField(prior_log_variance=self.prior_log_variance),
            penalty=_parts.KL(tau=self.tau),
            step=_parts.UncertaintyStep(alpha=self.alpha),
        )


class TDUCB(UCB):
    """`UCB`'s step rule on `TDVCL`'s objective."""

    name = "td-ucb"
    n: _Horizon = 3
    lam: _Share = 0.9

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.MeanField(prior_log_variance=self.prior_log_variance),
            penalty=_parts.KL(tau=self.tau, n=self.n, lam=self.lam),
            rehearsal=_parts.WeightedReplay(n=self.n, lam=self.lam),
            step=_parts.UncertaintyStep(alpha=self.alpha),
        )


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

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.UnitWise(),
            penalty=_parts.UnitStrength(beta=self.beta),
        )


class TDUCL(UCL):
    """`UCL`'s penalty summed over the window with `TDVCL`'s c_i, and `TDVCL`'s replay."""

    name = "td-ucl"
    n: _Horizon = 8
    lam: _Share = 0.5

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.UnitWise(),
            penalty=_parts.UnitStrength(beta=self.beta, n=self.n, lam=self.lam),
            rehearsal=_parts.WeightedReplay(n=self.n, lam=self.lam),
        )


class EWC(Method):
    """A point estimate held to the weights after each chunk (Kirkpatrick et al., 2017).

    The penalty is (`strength` / 2) sum_k F_k (theta - theta_k)^2, with F_k the diagonal Fisher of
    chunk k. The loss and the Fisher are both summed over rows, so chunks may differ in size.
    """

    name = "ewc"
    strength: _Positive = 10.0

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.PointEstimate(),
            penalty=_parts.Fisher(strength=self.strength),
        )


class OnlineEWC(Method):
    """`EWC` centred on the latest weights, with F <- `decay` F + F_new (Schwarz et al., 2018)."""

    name = "online-ewc"
    strength: _Positive = 10.0
    decay: _Share = 1.0

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.PointEstimate(),
            penalty=_parts.OnlineFisher(strength=self.strength, decay=self.decay),
        )


class OnlineMLE(Method):
    """A plain network, trained on the current chunk alone."""

    name = "online-mle"

    def compose(self) -> _parts.Composition:
        return _parts.Composition(family=_parts.PointEstimate())


class BatchMLE(Method):
    """A plain network, trained on the current chunk with the replayed rows mixed in."""

    name = "batch-mle"

    def compose(self) -> _parts.Composition:
        return _parts.Composition(
            family=_parts.PointEstimate(),
            rehearsal=_parts.UnweightedReplay(),
        )


class Analytic(Method):
    """The exact posterior of a linear model on random features, with one-hot targets.

    It is two sums over the rows, so it keeps none, forgets nothing, and can be merged. Once the
    pending rows are flushed, their order has left no trace. `network=(width,)` sets the number of
    features, which is 4,096 by default.
    """

    name = "analytic"

    def compose(self) -> _parts.Composition:
        return _parts.Composition(family=_parts.Exact())


_OF_NETWORKS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        *(OnlineMLE, BatchMLE, EWC, OnlineEWC, VCL, VCLCoreset, VCLReplay),
        *(NStepVCL, TDVCL, UCL, TDUCL, UCB, TDUCB, KronTDVCL),
    )
}
_BY_NAME = _OF_NETWORKS | {Analytic.name: Analytic}
