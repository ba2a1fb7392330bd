import doctest
import gc
import os
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import switch_off_updates
from hypothesis import HealthCheck, Phase, settings

from streamvcl._features.encoders.features import FeatureEncoder

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    phases=[Phase.generate, Phase.shrink],
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"  # for the workers and subprocesses, which share the cores


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def as_given(monkeypatch):
    """The network reads features as they come, so that a test can redo its algebra."""
    monkeypatch.setattr(
        FeatureEncoder, "grown", lambda _, x, *given: FeatureEncoder.as_given(x.shape[1])
    )


@pytest.fixture(scope="session")
def data(request):
    folder = Path(request.config.getoption("--data") or request.config.rootpath / "data")
    if not (folder / "MNIST").is_dir():
        pytest.skip("needs real MNIST: pass --data=DIR, where DIR holds MNIST/raw")
    return folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """MNIST's own file format, with 600 and 100 images whose bright row gives the label."""
    root, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    raw = root / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for part, count in (("train", 600), ("t10k", 100)):
        labels = (np.arange(count) % 10).astype(np.uint8)
        images = rng.integers(20, size=(count, 28, 28), dtype=np.uint8)
        images[np.arange(count), labels] = 255
        header = struct.pack(">4i", 2051, count, 28, 28)
        (raw / f"{part}-images-idx3-ubyte").write_bytes(header + images.tobytes())
        header = struct.pack(">2i", 2049, count)
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(header + labels.tobytes())
    return root


def pytest_addoption(parser):
    parser.addoption("--data", help="a folder that holds MNIST/raw")
    parser.addoption(
        "--no-update",
        action="store_true",
        help="switch the update off, and require every test marked `learns` to fail",
    )


def pytest_collection_modifyitems(config, items):
    gc.freeze()  # or each collection walks through all of torch
    if config.getoption("--no-update"):
        switch_off_updates()
        items[:] = [item for item in items if _asserts_learning(item)]
        for item in items:
            failures = AssertionError, doctest.DocTestFailure
            item.add_marker(pytest.mark.xfail(strict=True, raises=failures))
            item.add_marker(pytest.mark.filterwarnings("ignore:the network is not learning"))


def _asserts_learning(item):
    is_an_estimators_example = isinstance(item, pytest.DoctestItem) and "Continual" in item.name
    return is_an_estimators_example or item.get_closest_marker("learns")
