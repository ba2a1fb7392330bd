"""A River bandit policy around either estimator."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from river import bandit

from streamvcl._estimators.base import ContinualEstimator
from streamvcl._estimators.pipelines import OURS, is_ours
from streamvcl._features import vectors
from streamvcl._features.labels import Former, Labels
from streamvcl._shared.errors import InputError, Remedy
from streamvcl._shared.randomness import Purpose, rng_for
from streamvcl._stream.neural_linear import NeuralLinear
from streamvcl._variational.replay import Reservoir

RESHAPING = 0.5  # shrinks the draws: the noise is taken from all rewards, and so is too large


class ThompsonSampling(bandit.base.ContextualPolicy):
    """A contextual bandit policy, which pulls the arm whose drawn reward is highest.

    Contexts come raw, and arms may come and go. The model learns each arm as a task. A Bayesian
    linear regression on its last hidden layer takes in each reward at once, and gives the draws.

    Parameters
    ----------
    model
        A `ContinualClassifier` for rewards of 0 or 1, or a `ContinualRegressor` for any. It learns
        in place, and may have learned a log before, with the arms as `task`.
    seed
        Fixes the draws. By default they follow the model's seed.

    Examples
    --------
    >>> from streamvcl import ContinualClassifier, ThompsonSampling

    >>> policy = ThompsonSampling(ContinualClassifier(seed=0))
    >>> for weather, wanted in [("hot", "ice"), ("cold", "tea")] * 50:
    ...     arm = policy.pull(["ice", "tea"], context={"weather": weather})
    ...     policy.update(arm, {"weather": weather}, arm == wanted)
    >>> policy.pull(["ice", "tea"], context={"weather": "cold"})
    'tea'

    """

    def __init__(self, model: ContinualEstimator[Any], seed: int | None = None) -> None:
        super().__init__()
        if not is_ours(model):
            raise TypeError(
                f"ThompsonSampling needs a {OURS}, not {type(model).__name__}. They take raw "
                "contexts, with no pipeline"
            )
        if not isinstance(getattr(model._engine.learner, "replay", None), Reservoir):
            raise ValueError(
                "ThompsonSampling fits each arm on the model's reservoir, and this model has none: "
                "leave method and replay at their defaults"
            )
        if model._reader.has_rows and not model._reader.targets.heads.tasks:
            raise ValueError(
                "the model has learned rows without an arm: pass a new one, or teach it a log with "
                "model.learn_many(contexts, rewards, task=arms)"
            )
        self.model, self.seed = model, seed
        self._rng = rng_for(
            model._checked_settings.seed if seed is None else seed, Purpose.DECISION, 0
        )
        self._posterior: NeuralLinear | None = None
        self._describe_outputs()

    def _pull(self, arm_ids: Sequence[Any], context: dict[Any, Any] | None = None) -> Any:
        if not (arm_ids := list(arm_ids)):
            raise ValueError("there must be at least one arm to pull")
        reader, (state, pending) = self.model._reader, self.model._engine.progress
        x = reader.to_predict(reader.read_row({} if context is None else context))
        targets, known = reader.targets, reader.targets.heads.tasks
        if targets is not self._targets:  # relabelled
            self._posterior = None
        if self._posterior is None or len(self._outputs[0]) < len(targets.heads.of_outputs):
            self._describe_outputs()
        outputs = self._outputs
        if self._posterior is None or self._posterior.snapshot is not state.snapshot:
            self._posterior = NeuralLinear(state.snapshot, *outputs)
        asked = np.array([known.get(arm, -1) for arm in arm_ids])
        means, deviations = self._posterior.forecast(x, asked, pending, *outputs)
        # Draws are optimistic: one below the mean would only pass over an arm that seems good.
        draws = means + RESHAPING * deviations * np.abs(self._rng.standard_normal(len(asked)))
        return arm_ids[draws.argmax()]

    def update(self, arm_id: Any, context: dict[Any, Any] | None, reward: Any) -> None:
        """Learn the reward of an arm in a context. Rewards may come late, and in any order."""
        try:
            reward = vectors.read_number(reward)
        except ValueError:
            raise ValueError(f"a reward must be a finite number, not {reward!r}") from None
        if isinstance(self.model._reader.targets, Labels):
            if not reward.is_integer():
                problem = (
                    f"a classifier's rewards must be whole numbers, such as 0 or 1, not {reward}"
                )
                raise InputError(problem, Remedy.REGRESSOR, value=reward)
            reward = int(reward)
        arm = vectors.read_label(arm_id, "bandit's arm")
        self.model.learn_one({} if context is None else context, reward, task=arm)
        super().update(arm_id, context, reward)

    def _describe_outputs(self) -> None:
        """The arm of each of the network's outputs, and the reward that it stands for."""
        targets = self.model._reader.targets
        rewards = _rewards(targets.classes if isinstance(targets, Labels) else [0])
        arms, places = targets.heads.of_outputs, [at for _, at in targets.heads.outputs]
        self._targets, self._outputs = targets, (np.array(arms, np.int64), rewards[places])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_posterior": None, "_targets": None}


def _rewards(classes: list[Any]) -> np.ndarray:
    """A merged class stands for the one that it went into."""
    named = [
        classes[each.into] if isinstance(each, Former) and each.into is not None else each
        for each in classes
    ]
    for each in named:
        if not isinstance(each, Real):
            what = "one is retired" if isinstance(each, Former) else f"one is {each!r}"
            raise ValueError(f"a bandit's classes are its rewards and must be numbers, but {what}")
    return np.array(named, float)
