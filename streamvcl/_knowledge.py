"""What has been learned."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from streamvcl._evidence import WIDEST_FACTOR
from streamvcl._posterior import Frame, Posterior
from streamvcl._replay import Memory

ROWS_PER_DECOMPOSITION = 4  # times the widest factor: then both cost about the same
SMALLEST_SIDE = 256  # below this a decomposition's cost is mostly overhead


@dataclass(frozen=True)
class Knowledge:
    """Never changed in place, so an update that fails or is interrupted loses nothing."""

    window: tuple[Posterior, ...]  # slot k holds the posterior of k updates ago
    frame: Frame
    features: int
    classes: int
    memory: Memory | None = None
    refined: Posterior | None = None  # on the coreset; it predicts, and is not passed on
    chunk_weights: tuple[float, ...] = ()  # N_t, N_(t-1), ...
    updates: int = 0
    rows: float = 0  # how many the evidence stands for
    rows_since_frame: int = 0

    @property
    def frame_is_due(self) -> bool:
        """Small chunks reuse a frame, unless most of the evidence is newer than it."""
        sides = [side for block in self.frame.layout for side in block[:2] if side <= WIDEST_FACTOR]
        interval = min(ROWS_PER_DECOMPOSITION * max([SMALLEST_SIDE, *sides]), self.rows / 2)
        return self.rows_since_frame > interval

    def faded(self, share: float) -> Self:
        """As if only `share` of the past rows had been seen. The means stay where they are."""
        return replace(
            self,
            window=tuple(posterior.faded(share) for posterior in self.window),
            memory=self.memory and self.memory.thinned(share),
            chunk_weights=tuple(share * weight for weight in self.chunk_weights),
            rows=share * self.rows,
        )

    def to(self, device: torch.device) -> Self:
        def moved(value: Any) -> Any:
            if isinstance(value, tuple):
                return getattr(value, "_make", tuple)(map(moved, value))
            return value.to(device) if isinstance(value, torch.Tensor) else value

        window, frame, refined = moved((self.window, self.frame, self.refined))
        return replace(self, window=window, frame=frame, refined=refined)
