"""Where a model lives."""

import torch

FEWEST_WEIGHTS_FOR_CUDA = 20_000  # below this a step is all overhead, of which a GPU has more


def resolve_device(device: str | torch.device, weights: int = 0) -> torch.device:
    if device == "auto":
        is_worth_it = weights >= FEWEST_WEIGHTS_FOR_CUDA and torch.cuda.is_available()
        return torch.device("cuda" if is_worth_it else "cpu")
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device {device!r} is not available here; 'auto' falls back to the CPU")
    return resolved
