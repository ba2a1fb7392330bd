"""Builds what learns from the checked settings."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

from torch import nn

from streamvcl._analytic.classes import ClassSums
from streamvcl._analytic.learner import WIDTH, AnalyticLearner, Evidence
from streamvcl._analytic.numbers import NumberSums
from streamvcl._analytic.random_features import RandomFeatures
from streamvcl._estimators.settings import Settings
from streamvcl._features.augmentation import augmented
from streamvcl._features.backbone import FrozenModule
from streamvcl._features.encoders.features import FeatureEncoder
from streamvcl._features.reader import Reader
from streamvcl._shared.devices import resolve_device
from streamvcl._shared.predictive import CategoricalPredictive, Predictive, RealPredictive
from streamvcl._stream.adapter.base import AdapterState
from streamvcl._stream.adapter.classes import ClassStacking
from streamvcl._stream.adapter.numbers import NumberStacking
from streamvcl._stream.learner import Learner
from streamvcl._stream.state import Options
from streamvcl._variational.learner import VariationalLearner
from streamvcl._variational.likelihoods.base import Likelihood
from streamvcl._variational.likelihoods.categorical import Categorical
from streamvcl._variational.likelihoods.quasi import QuasiLikelihood
from streamvcl._variational.likelihoods.temperature import Temperature
from streamvcl._variational.networks.modules.network import ModuleNetwork
from streamvcl._variational.networks.perceptron import Perceptron
from streamvcl._variational.parts.families import Kronecker
from streamvcl._variational.solvers import Solver


class Problem(NamedTuple):
    """What differs between the estimators, beside how they read their targets."""

    estimator: str
    likelihood: Callable[[Settings, int], Likelihood]  # before any row, given the declared classes
    predictive: type[Predictive]
    depth: int  # of the default perceptron
    solver: Solver  # the default
    chunk_size: int  # likewise: enough rows for those steps to outweigh an update's overhead
    short_term: AdapterState  # before any row
    evidence: Evidence  # the analytic method's, likewise
    score: Callable[[float], float]  # from the share of wrong labels, or the mean squared error


def _categorical(settings: Settings, declared: int) -> Categorical:
    is_kronecker = isinstance(settings.composition.family, Kronecker)  # the paper's methods are not
    is_tempered = is_kronecker and not isinstance(settings.network, nn.Module)
    return Categorical(declared, temperature=Temperature() if is_tempered else None)


def _quasi(settings: Settings, declared: int) -> QuasiLikelihood:
    """A user's module, or a linear model, means its outputs as they are."""
    network = settings.network
    return QuasiLikelihood(is_linked=not isinstance(network, nn.Module) and network != ())


CLASSIFICATION = Problem(
    estimator="ContinualClassifier",
    likelihood=_categorical,
    predictive=CategoricalPredictive,
    depth=1,
    solver=Solver(),
    chunk_size=1024,
    short_term=AdapterState(ClassStacking()),
    evidence=ClassSums(),
    score=lambda wrong: 1 - wrong,
)
# A number must be fitted far more closely than the side of a boundary.
REGRESSION = Problem(
    estimator="ContinualRegressor",
    likelihood=_quasi,
    predictive=RealPredictive,
    depth=3,
    solver=Solver(epochs=12, min_steps=30, batch_size=128, replay_batch_size=128),
    chunk_size=384,
    short_term=AdapterState(NumberStacking()),
    evidence=NumberSums(),
    score=math.sqrt,
)


def module(problem: Problem, settings: Settings) -> ModuleNetwork | None:
    if isinstance(settings.network, nn.Module):
        device_for = partial(resolve_device, settings.device)
        return ModuleNetwork(settings.network, device_for, problem is CLASSIFICATION)
    return None


def frozen(settings: Settings) -> FrozenModule | None:
    if settings.backbone is None:
        return None
    return FrozenModule(settings.backbone, partial(resolve_device, settings.device))


def learner(problem: Problem, settings: Settings, reader: Reader[Any]) -> Learner:
    module = cast(ModuleNetwork | None, reader.module)
    widths = None if isinstance(settings.network, nn.Module) else settings.network
    heads, columns = reader.targets.heads.of_outputs, reader.columns
    device_for = partial(resolve_device, settings.device)
    if settings.is_exact:
        (width,), seed = widths or (WIDTH,), settings.seed
        features = RandomFeatures(width, columns.names, columns.kinds, seed)
        return AnalyticLearner(
            features, problem.evidence, heads, settings.samples, seed, device_for
        )
    built = VariationalLearner(
        network=module or Perceptron(widths, problem.depth),
        likelihood=problem.likelihood(settings, reader.targets.heads.declared),
        encoder=FeatureEncoder(),
        heads=heads,
        kinds=columns.kinds,
        folds=reader.targets.output_folds,
        composition=settings.composition,
        solver=settings.solver,
        replay=settings.policy,
        samples=settings.samples,
        seed=settings.seed,
        device_for=(lambda weights: module.device) if module else device_for,
        augment=None if settings.augment is None else partial(augmented, settings.augment, columns),
    )
    return built if built.replay else built.without_replay()


def options(problem: Problem, settings: Settings) -> Options:
    given = {name: getattr(settings, name) for name in Options._fields if hasattr(settings, name)}
    usual = CLASSIFICATION.chunk_size if settings.is_exact else problem.chunk_size
    return Options(**given, usual_chunk_size=usual)
