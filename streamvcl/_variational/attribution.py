"""Deep SHAP (Lundberg and Lee, 2017) for the built-in network, at its mean weights.

Between a row and a reference, each unit's change is its inputs' change times a multiplier
(DeepLIFT's rescale rule). So the inputs' parts add up exactly. They are averaged over references.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, exprel

from streamvcl._shared.layout import split
from streamvcl._shared.matrices import Matrix, Sparse
from streamvcl._shared.rows import resized
from streamvcl._variational.likelihoods.categorical import Categorical
from streamvcl._variational.likelihoods.quasi import QuasiLikelihood
from streamvcl._variational.networks.perceptron import compress
from streamvcl._variational.snapshot import VariationalSnapshot

REFERENCES = 64


class DeepShap:
    def __init__(
        self, snapshot: VariationalSnapshot, groups: csr_array, members: np.ndarray
    ) -> None:
        """`groups` marks each input's column, and `members` each answer's outputs."""
        *hidden, last = (w.cpu().numpy() for w in split(snapshot.posterior.mean, snapshot.layout))
        last, likelihood = resized(last, members.shape[1], last.shape[1]), snapshot.likelihood
        if isinstance(likelihood, Categorical):
            shift = likelihood.tempered(np.zeros(len(last), np.float32))
            last = likelihood.tempered(last.T).T - shift[:, None]
            last[:, 0] += shift
        self.layers, self.likelihood = [*hidden, last], likelihood
        self.groups, self.members = groups, members

    def parts(
        self, inputs: Matrix, answers: np.ndarray, references: Matrix, w: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows by columns, for each row's answer; and rows by inputs, of the mean multipliers."""
        x, others, first = _csr(inputs), _csr(references), self.layers[0][:, 1:]
        own, theirs = self._sums(x), self._sums(others)
        parts, total = np.zeros((self.groups.shape[1], len(inputs))), np.zeros_like(own[0])
        for r, last in enumerate(self._last_multipliers(own[-1], theirs[-1], answers)):
            multipliers = (w[r] * last).astype(np.float32)
            for k in reversed(range(len(own) - 1)):
                z, other = own[k], theirs[k][r]
                multipliers = multipliers @ self.layers[k + 1][:, 1:]
                multipliers *= (z.clip(0) + other.clip(0)) / (abs(z) + (abs(other) + 1e-30))
            total += multipliers
            cells = slice(*others.indptr[r : r + 2])
            at, values = others.indices[cells], others.data[cells]
            columns, within = np.unique(self.groups.indices[at], return_inverse=True)
            sums = csr_array((values, (within, at)), (len(columns), first.shape[1])) @ first.T
            parts[columns] -= sums @ multipliers.T
        slopes = total @ first
        return parts.T + (x.multiply(slopes) @ self.groups).toarray(), slopes

    def _sums(self, x: csr_array) -> list[np.ndarray]:
        """Each layer's, before its activation."""
        sums = [x @ self.layers[0][:, 1:].T + self.layers[0][:, 0]]
        for layer in self.layers[1:]:
            sums.append(sums[-1].clip(0) @ layer[:, 1:].T + layer[:, 0])
        return sums

    def _last_multipliers(
        self, outputs: np.ndarray, references: np.ndarray, answers: np.ndarray
    ) -> Iterator[np.ndarray]:
        """For each reference: rows by outputs, from those to the answer."""
        is_own = self.members[answers]
        if isinstance(self.likelihood, QuasiLikelihood):
            mean = self.likelihood.heads[at := self.members[0].argmax()].link.mean
            yield from (is_own * _secant(mean, outputs[:, [at]], each[at]) for each in references)
            return
        # A probability is the logistic function of log odds: its outputs', less its rivals'.
        rivals = self.members.any(0) & ~self.members
        ours = [_pooled(outputs, marks[answers])[:, None] for marks in (self.members, rivals)]
        is_rival = rivals[answers]
        for each in references:
            theirs = [_pooled(each, marks)[answers, None] for marks in (self.members, rivals)]
            mine, other = (np.where(is_own, *pair) for pair in (ours, theirs))
            shares = np.exp(np.minimum(np.maximum(outputs, each) - np.maximum(mine, other), 0))
            shares *= exprel(-abs(outputs - each)) / exprel(-abs(mine - other))
            slope = _secant(expit, ours[0] - ours[1], theirs[0] - theirs[1])
            yield slope * shares * (1.0 * is_own - is_rival)


def strata(answers: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """References among kept rows, with their shares: the middle one of each run of like answers.

    Runs are cut half by weight and half by count, so that a rare class has its references too.
    """
    order = np.lexsort([answers.max(1), answers.argmax(1)])
    shares = w[order] / w.sum()
    ranks = (mass := (shares + 1 / len(w)) / 2).cumsum() - mass / 2
    _, starts, sizes = np.unique(ranks * REFERENCES // 1, return_index=True, return_counts=True)
    return order[starts + sizes // 2], np.add.reduceat(shares, starts)


def _csr(x: Matrix) -> csr_array:
    if isinstance(x, Sparse):
        return csr_array((compress(x.values[None])[0], x.columns, x.starts), x.shape)
    return csr_array(compress(x))


def _pooled(logits: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The marked ones as one logit."""
    masked = np.where(marks, logits, np.float32(-1e4))
    return np.logaddexp.reduce(masked, 1)


def _secant(f: Callable[[np.ndarray], np.ndarray], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a = a.astype(float)
    b = np.where(abs(a - b) < 1e-6, a - 1e-6, b)
    return (f(a) - f(b)) / (a - b)
