"""Builds what learns from the checked settings."""

from functools import partial
from typing import Any

from torch import nn

from streamvcl._data.encoding import Encoding
from streamvcl._estimators.settings import Settings
from streamvcl._networks.likelihoods import Likelihood
from streamvcl._networks.module import ModuleNetwork
from streamvcl._networks.perceptron import Perceptron
from streamvcl._online.engine import Options
from streamvcl._shared.devices import resolve_device
from streamvcl._training.learner import Learner


def module(settings: Settings) -> ModuleNetwork | None:
    if isinstance(settings.network, nn.Module):
        return ModuleNetwork(settings.network, partial(resolve_device, settings.device))
    return None


def learner(
    settings: Settings,
    module: ModuleNetwork | None,
    encoding: Encoding[Any],
    likelihood: Likelihood,
) -> Learner:
    widths = None if isinstance(settings.network, nn.Module) else settings.network
    built = Learner(
        network=module or Perceptron(widths),
        likelihood=likelihood,
        heads=encoding.targets.heads.of_outputs,
        kinds=encoding.columns.kinds,
        composition=settings.composition,
        solver=settings.solver,
        replay=settings.policy,
        samples=settings.samples,
        seed=settings.seed,
        device_for=partial(resolve_device, settings.device),
    )
    return built if built.replay else built.without_replay()


def options(settings: Settings) -> Options:
    return Options(*(getattr(settings, name) for name in Options._fields))
