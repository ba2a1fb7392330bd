"""A Bayesian neural classifier and regressor for endless streams, as River estimators."""

import importlib
from typing import TYPE_CHECKING, Any

import streamvcl._moved  # noqa: F401

if TYPE_CHECKING:
    from streamvcl._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """The names arrive at their first use, so that the command line starts without torch."""
        if name in ("methods", "parts", "sklearn"):  # `_api` itself asks for the first two
            return importlib.import_module(f"streamvcl.{name}")
        if name == "__all__" or not name.startswith("_"):
            api = importlib.import_module("streamvcl._api")
            globals().update({each: getattr(api, each) for each in ["__all__", *api.__all__]})
        if name not in globals():
            raise AttributeError(f"module 'streamvcl' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
