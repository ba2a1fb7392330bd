"""The benchmarks' convolutional networks."""

import torch
from torch import Tensor, nn


def alexnet(side: int, outputs: int) -> nn.Module:
    """The paper's: 36 million weights on 32 x 32 images."""
    return _Quick(
        *(nn.Conv2d(3, 64, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(64, 192, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(192, 384, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(384, 256, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(256, 256, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *_classifier(256 * (side // 8) ** 2, 4096, outputs),
    )


def compact_alexnet(side: int, outputs: int) -> nn.Module:
    """The one common in continual learning: 6.5 million weights on 32 x 32 images."""
    last_side = (((side - 3) // 2 - 2) // 2 - 1) // 2
    return _Quick(
        *(nn.Conv2d(3, 64, 4), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(64, 128, 3), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(128, 256, 2), nn.MaxPool2d(2), nn.ReLU()),
        *_classifier(256 * last_side**2, 2048, outputs),
    )


def _classifier(inputs: int, width: int, outputs: int) -> list[nn.Module]:
    return [
        nn.Flatten(),
        *(nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(0.5)),
        *(nn.Linear(width, width), nn.ReLU(), nn.Dropout(0.5)),
        nn.Linear(width, outputs),
    ]


class _Quick(nn.Sequential):
    """Pools in the quicker memory order, and multiplies in bfloat16 where the processor can."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            return super().forward(x.contiguous(memory_format=torch.channels_last)).float()
