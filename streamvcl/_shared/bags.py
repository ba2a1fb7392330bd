"""Sparse rows that multiply tensors. Torch's own sparse products take ten times as long."""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag


class Bags(NamedTuple):
    """As much of a tensor as a first layer needs of its inputs."""

    rows: csr_array
    device: torch.device

    def __matmul__(self, dense: Tensor) -> Tensor:
        parts = self.rows.indices, self.rows.indptr[:-1], self.rows.data
        columns, starts, values = (torch.from_numpy(part).to(self.device) for part in parts)
        weights = values.to(dense.dtype)
        return embedding_bag(
            columns, dense.contiguous(), starts, mode="sum", per_sample_weights=weights
        )

    @property
    def T(self) -> Self:
        return self._replace(rows=self.rows.T.tocsr())

    def square(self) -> Self:
        return self._replace(rows=self.rows.power(2))

    def index_select(self, dim: int, rows: Tensor) -> Self:
        return self._replace(rows=self.rows[rows.cpu().numpy()])

    def squared_norms(self) -> Tensor:
        return torch.from_numpy(np.asarray(self.square().rows.sum(1))).to(self.device)
