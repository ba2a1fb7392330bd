"""One code path for every device."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import (
    ESTIMATORS,
    NETWORK_METHODS,
    blobs,
    is_slow,
    small,
    snapshot,
    spy_on_objectives,
    trained,
)
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from streamvcl import ContinualClassifier, Solver
from streamvcl import merge as merge_models
from streamvcl._features.backbone import FrozenModule
from streamvcl._shared import devices
from streamvcl._shared.devices import moved, resolve_device
from streamvcl._variational.cuda_graph import WARM_UP, Graphed
from streamvcl._variational.networks.modules.network import ModuleNetwork
from streamvcl._variational.posteriors.anchor import merge
from streamvcl._variational.update import Fit

META = torch.device("meta")


def module():
    torch.manual_seed(0)
    layers = [torch.nn.Linear(4, 8), torch.nn.LayerNorm(8), torch.nn.ReLU(), torch.nn.Linear(8, 4)]
    return torch.nn.Sequential(*layers)


@pytest.mark.parametrize("method", [method for method in NETWORK_METHODS if not is_slow(method)])
@pytest.mark.parametrize("network", [(8, 8), module()], ids=["built-in", "module"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_fit_stays_on_its_device_and_never_reads_back(estimator, method, network, monkeypatch):
    """The meta device has no values, so it rejects .item() and tensors left on the host."""
    seen = spy_on_objectives(monkeypatch)
    state = snapshot(trained(40, estimator=estimator, method=method, network=network))
    window, eigenbasis = moved((state.window, state.eigenbasis), META)
    anchor = merge(
        window, [0.5] * len(window), [1.0] * len(eigenbasis.layout), eigenbasis.layout, eigenbasis
    )
    objective = seen[-1]._replace(anchor=anchor)
    if isinstance(network, torch.nn.Module):
        moved_network = ModuleNetwork(network, lambda weights: META, for_classes=True)
        moved_network.adopt(objective.network.spec)
        objective = objective._replace(network=moved_network)

    with objective.network.context(0):
        fit = Fit(objective, Solver(min_steps=2), np.random.default_rng(0))
        move = fit.descend(1.0)
        results = [move, fit.value(move, move), *(t for e in fit.data.curvature(move) for t in e)]
    assert {tensor.device for tensor in results} == {META}


class OnOneDevice(TorchFunctionMode):
    """The meta device lets some operations mix with the host's tensors, which CUDA would refuse."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor) and t.ndim]
        assert len({tensor.device for tensor in tensors}) <= 1, function
        return function(*args, **kwargs or {})


def words(rows):
    return [{f"word {i % 900}": 1.0, f"word {7 * i % 900}": 1.0} for i in range(rows)]


@pytest.mark.parametrize("method", ["td-vcl", "kron-td-vcl"])
@pytest.mark.parametrize("path", ["sparse", "augmented", "backbone", "sorted"])
def test_every_tensor_of_a_fit_is_on_its_device(path, method, monkeypatch):
    settings = {"augmented": {"augment": lambda x: x + 0.1}, "backbone": {"backbone": module()}}
    model, (X, y) = small(method=method, chunk_size=300, **settings.get(path, {})), blobs(900)
    seen = spy_on_objectives(monkeypatch)
    model.learn_many(words(900) if path == "sparse" else X, np.sort(y) if path == "sorted" else y)
    window, eigenbasis = moved((snapshot(model).window, snapshot(model).eigenbasis), META)
    assert eigenbasis.layout[0].is_sparse == (path == "sparse")
    assert path != "sorted" or seen[-1].offsets is not None
    anchor = merge(window[:1], [1.0], [1.0] * 2, eigenbasis.layout, eigenbasis)
    # The host feeds sparse and augmented steps, so it reads which rows they have.
    monkeypatch.setattr(torch.Tensor, "cpu", lambda rows: torch.zeros_like(rows, device="cpu"))
    with seen[-1].network.context(0), OnOneDevice():
        fit = Fit(seen[-1]._replace(anchor=anchor), Solver(min_steps=2), np.random.default_rng(0))
        move = fit.descend(1.0)
        results = [move, fit.value(move, move), *(t for e in fit.data.curvature(move) for t in e)]
    assert {tensor.device for tensor in results} == {META}


def test_a_backbone_and_its_arguments_are_on_its_device():
    class Spy(torch.nn.Linear):
        def forward(self, x, attention_mask):
            with OnOneDevice():
                assert (super().forward(x * attention_mask) + torch.zeros(3)).is_meta
            return torch.ones(len(x), 3, device="cpu")

    frozen, X = FrozenModule(Spy(4, 3), lambda weights: META), blobs(5)[0]
    assert frozen.features({"x": X, "attention_mask": X > 0}, 5, True)[0].shape == (5, 3)


@pytest.mark.gpu
@pytest.mark.parametrize("method", NETWORK_METHODS)
@pytest.mark.parametrize("network", [(8, 8), module()], ids=["built-in", "module"])
def test_cuda_agrees_with_the_cpu(method, network):
    cpu, gpu = (trained(300, method=method, network=network, device=d) for d in ("cpu", "cuda"))
    assert snapshot(gpu).window[0].mean.is_cuda
    X, _ = blobs(200, seed=1)
    # Eigenvectors differ between the two libraries, and the weight noise with them.
    assert np.abs(cpu.predict_proba(X) - gpu.predict_proba(X)).mean() < 0.02


@pytest.mark.gpu
def test_the_analytic_method_and_a_backbone_agree_with_the_cpu():
    settings = {"method": "analytic", "network": (600,), "backbone": module()}
    cpu, gpu = (trained(300, **settings, device=device) for device in ("cpu", "cuda"))
    assert snapshot(gpu).evidence.sums.crossed.is_cuda
    X, _ = blobs(200, seed=1)
    assert merge_models([cpu, gpu]).predict_proba(X) == pytest.approx(
        cpu.predict_proba(X), abs=0.05
    )
    assert gpu.predict_proba(X) == pytest.approx(cpu.predict_proba(X), abs=1e-3)


def test_the_analytic_update_stays_on_its_device_and_never_reads_back():
    model = trained(method="analytic", network=(600,))
    learner = replace(model._engine.learner, device_for=lambda weights: META)
    sums = learner.learn(
        learner.placed(snapshot(model)), model._engine.pending.joined()
    ).evidence.sums
    assert {tensor.device for tensor in (*sums.products, sums.crossed, sums.targets)} == {META}


def test_auto_keeps_a_tiny_model_on_the_cpu(monkeypatch):
    monkeypatch.setattr(devices, "can_compute", lambda gpu: True)
    assert snapshot(trained(device="auto")).window[0].mean.is_cpu
    assert resolve_device("auto", weights=89_610).type == "cuda"


def test_a_card_without_kernels_is_passed_over_or_refused(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(devices, "can_compute", devices.can_compute.__wrapped__)
    assert resolve_device("auto", weights=89_610).type == "cpu"
    with pytest.raises(ValueError, match="not available"):
        resolve_device("cuda")


def test_steps_warm_up_on_a_side_stream_and_run_eagerly_if_capture_fails(monkeypatch):
    side, current, streams = Mock(), ["usual"], []

    @contextmanager
    def on(stream):
        current.append(stream)
        try:
            yield
        finally:
            current.pop()

    refuse = Mock(side_effect=RuntimeError("operation not permitted when stream is capturing"))
    parts = {"Stream": lambda device: side, "stream": on, "current_stream": Mock(), "graph": refuse}
    monkeypatch.setattr(torch, "cuda", Mock(**parts))
    step = Graphed(lambda tensor: streams.append(current[-1]), META)
    with pytest.warns(RuntimeWarning, match="runs eagerly") as caught:  # noqa: PT031
        for _ in range(WARM_UP + 3):
            step(torch.ones(()))
    assert (len(caught), streams) == (1, [side] * WARM_UP + ["usual"] * 3)
    assert side.wait_stream.call_count == WARM_UP


@pytest.mark.gpu
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["td-vcl", "kron-td-vcl"])
@pytest.mark.parametrize("network", [(8, 8), module()], ids=["built-in", "module"])
def test_a_captured_step_equals_the_eager_one(method, network):
    solvers = (Solver(min_steps=12, cuda_graph=captures) for captures in (False, True))
    eager, captured = (
        snapshot(trained(method=method, network=network, device="cuda", solver=s)) for s in solvers
    )
    torch.testing.assert_close(captured.window[0].mean, eager.window[0].mean, atol=1e-3, rtol=0)


@pytest.mark.gpu
def test_a_model_saved_on_cuda_opens_on_the_cpu(tmp_path):
    model, (X, y) = small(device="cuda"), blobs(105)
    model.learn_many(torch.tensor(X).cuda(), torch.tensor(y).cuda())
    model.save(tmp_path / "model")
    loaded = ContinualClassifier.load(tmp_path / "model", device="cpu")
    assert torch.equal(snapshot(loaded).window[0].mean, snapshot(model).window[0].mean.cpu())
    assert np.array_equal(loaded.predict_many(X), model.predict_many(X))


class WrittenForTheCpu(torch.nn.Sequential):
    def forward(self, x):
        return super().forward(x + torch.zeros(x.shape))


@pytest.mark.gpu
@pytest.mark.parametrize("role", ["network", "backbone"])
def test_a_module_that_makes_tensors_runs_on_cuda(role):
    settings = {role: WrittenForTheCpu(*module())}
    cpu, gpu = (trained(**settings, device=device) for device in ("cpu", "cuda"))
    X, _ = blobs(50, seed=1)
    assert np.abs(cpu.predict_proba(X) - gpu.predict_proba(X)).mean() < 0.02


@pytest.mark.gpu
@pytest.mark.parametrize("role", ["network", "backbone"])
def test_a_module_that_needs_the_cpu_is_told_so(role):
    stubborn = module()
    stubborn.register_forward_pre_hook(lambda _, given: given[0].cpu())
    with pytest.raises(ValueError, match="pass device='cpu'"):
        trained(**{role: stubborn}, device="cuda")
    assert trained(**{role: stubborn}, device="cpu").status.updates


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("role", ["network", "backbone"])
def test_an_id_out_of_range_in_the_first_row_is_refused_on_the_host(role, device):
    reader = torch.nn.Sequential(torch.nn.EmbeddingBag(5, 4), module())
    model = small(**{role: reader}, device=device)
    with pytest.raises(ValueError, match="outside its embedding"):
        model.learn_many(np.array([[1, 5]]), [0])
    model.learn_many(np.arange(100).reshape(50, 2) % 5, np.arange(50) % 2)
    assert model.status.updates
