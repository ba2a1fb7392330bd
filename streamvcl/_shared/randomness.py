"""Random numbers as a function of (seed, purpose, update), so that there is no state to keep."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import IntEnum

import numpy as np
import torch

from streamvcl._shared.turns import Turns

# Held by the thread that has the global generators, and so by whichever runs a user's module.
BORROWING = Turns()


class Purpose(IntEnum):
    CHUNK_LENGTH = 0
    FIRST_WEIGHTS = 1
    UPDATE = 2
    REPLAY = 3
    PREDICTION = 4


def rng_for(seed: int, purpose: Purpose, update: int) -> np.random.Generator:
    return np.random.default_rng([purpose, update, seed])


def normal(rng: np.random.Generator, shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """Drawn on the host, so that a seed means the same on every device."""
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu").to(device)


@contextmanager
def seeded_globally(seed: int, device: torch.device) -> Iterator[None]:
    """Users' code draws from the global generators, so borrow them and put them back."""
    gpus = [device] if device.type == "cuda" else []
    with BORROWING, ExitStack() as after:
        after.callback(random.setstate, random.getstate())
        after.callback(np.random.set_state, np.random.get_state())
        after.enter_context(torch.random.fork_rng(gpus))
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
