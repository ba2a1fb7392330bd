"""Compiles the loops that run for every row. The machine code is kept on disk for later runs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. That order is fixed, and NaN keeps its meaning.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def compiled(function: F) -> F:
    """Its cache follows its own file alone, so keep what it calls and reads in that file.

    Each kind of array compiles anew: pass writable ones in C order, always of the same dtype.
    """
    try:
        return cast(F, numba.njit(cache=True, **OPTIONS)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return cast(F, numba.njit(**OPTIONS)(function))
