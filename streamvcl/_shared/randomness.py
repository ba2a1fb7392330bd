"""Random numbers as a function of (seed, purpose, update), so that there is no state to keep."""

from enum import IntEnum

import numpy as np
import torch


class Purpose(IntEnum):
    CHUNK_LENGTH = 0
    FIRST_WEIGHTS = 1
    UPDATE = 2
    REPLAY = 3
    PREDICTION = 4
    DECISION = 5


def rng_for(seed: int, purpose: Purpose, update: int) -> np.random.Generator:
    return np.random.default_rng([purpose, update, seed])


def normal(rng: np.random.Generator, shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """Drawn on the host, so that a seed means the same on every device."""
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu").to(device)
