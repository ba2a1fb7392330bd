from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings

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


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def data(request):
    folder = Path(request.config.getoption("--data") or request.config.rootpath / "data")
    if not (folder / "MNIST").is_dir():
        pytest.skip("needs real MNIST: pass --data=DIR, where DIR holds MNIST/raw")
    return folder


def pytest_addoption(parser):
    parser.addoption("--data", help="a folder that holds MNIST/raw")
