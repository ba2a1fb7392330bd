"""`FeatureEncoder.read` as a torch module, for export. A test holds the two equal."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from streamvcl._features.encoders import inputs
from streamvcl._features.encoders.features import FeatureEncoder
from streamvcl._features.encoders.statistics import HOUR
from streamvcl._shared.rows import EXACT_FROM


class ExportedEncoder(nn.Module):
    """Raw rows, with a column for each of `names`, to the first layer's inputs."""

    def __init__(self, encoder: FeatureEncoder, slots: np.ndarray, names: list[Hashable]) -> None:
        """`slots` has each column's."""
        super().__init__()
        self.names, self.width = names, encoder.summary.width
        lines, _, zero_is_gap = encoder.lookup
        index, slot, shape = lines[:, : inputs.CENTRE].T.astype(np.int64)
        order = np.argsort(slots)
        tables = {
            "places": index,
            "columns": order[np.searchsorted(slots[order], slot)],
            "shapes": shape,
            "centres": lines[:, inputs.CENTRE],
            "factors": lines[:, inputs.FACTOR],
            "zero_is_gap": zero_is_gap[slot],
            "upper_factors": lines[:, inputs.UPPER_FACTOR],
            "heights": lines[:, inputs.HEIGHT],
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table, device="cpu"))
        self.statistics = nn.ModuleList(
            ExportedLevels(encoder, j, int(np.argmax(slots == levels.slot)))
            for j, levels in enumerate(encoder.statistics.columns)
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "heights" not in self._buffers:  # it was pickled in format 2
            shapes, factors = self.get_buffer("shapes"), self.get_buffer("factors")
            self.register_buffer("upper_factors", factors.clone())
            self.register_buffer("heights", factors.where(shapes == inputs.GAP, 1))
            self.statistics = nn.ModuleList()

    def forward(self, x: Tensor) -> Tensor:
        places, columns, shapes, centre, factor, zero_is_gap, upper, height = self.buffers(False)
        value = _as_read(x, columns)
        z = (value - centre) * factor
        near = z.clamp(-1.5, 1.5)
        result = z.clamp(-1e30, 1e30)
        by_shape: dict[int, Tensor | float] = {
            inputs.SOFT: 2 * (z / 2).asinh(),
            inputs.STEP: (near + 1.5).square() * (3 - near) * (2 / 27),
            inputs.TENT: (1 - torch.maximum(-z, (value - centre) * upper)).relu(),
            inputs.CYCLE: (2 * math.pi * z).cos(),
            inputs.WEEKDAY: (value / inputs.DAY).floor() % 7 == centre,
            inputs.LEVEL: value == centre,
            inputs.PRESENT: 1.0,
            inputs.GAP: 0.0,
        }
        for shape, own in by_shape.items():
            result = result.where(shapes != shape, own)
        is_missing = value.isnan() | (zero_is_gap & (value == 0))
        result = (height * result.where(~is_missing, shapes == inputs.GAP)).float()
        result = result.new_zeros(x.shape[0], self.width).index_add(1, places, result)
        for levels in self.statistics:
            result = levels(x, result)
        return result


class ExportedLevels(nn.Module):
    """Adds one column's target statistics to the inputs, from a table of each level's."""

    def __init__(self, encoder: FeatureEncoder, j: int, column: int) -> None:
        super().__init__()
        statistics, places = encoder.statistics, encoder.places_of_statistics[j]
        self.period = statistics.columns[j].period
        self.zero_is_gap, self.gap_is_zero = encoder.aliases[:, statistics.slots[j]].tolist()
        values, table = statistics.of_levels(j)
        tables = {
            "column": [column],
            "places": places[places >= 0],
            "values": values,
            "inputs": table[:, places >= 0],
        }
        for name, array in tables.items():
            self.register_buffer(name, torch.tensor(array, device="cpu"))

    def forward(self, x: Tensor, encoded: Tensor) -> Tensor:
        column, places, values, table = self.buffers()
        level = _as_read(x, column)[:, 0]
        level = level.where(level != 0, math.nan) if self.zero_is_gap else level
        level = level.where(~level.isnan(), 0) if self.gap_is_zero else level
        level = (level % self.period / HOUR).floor() if self.period < math.inf else level
        at = torch.searchsorted(values, level).clamp(max=len(values) - 1)
        found = table[at.where(values[at] == level, len(values) - 1)]
        return encoded.index_add(1, places, found * ~level.isnan()[:, None])


def _as_read(x: Tensor, columns: Tensor) -> Tensor:
    values = x.flatten(1)[:, columns].double()
    return values.where(values.abs() >= EXACT_FROM, values.float())
