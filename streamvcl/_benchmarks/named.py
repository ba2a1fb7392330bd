"""A method by the name that `bench` is given: one of the library's, or a user's module:Class."""

import hashlib
import inspect
import os
import pkgutil
import sys
from pathlib import Path

from streamvcl import methods
from streamvcl._variational.parts.composition import Composition
from streamvcl._variational.parts.families import Exact


def method(name: str) -> methods.Method:
    """With its default settings. A module may be in the working directory."""
    if name in methods._BY_NAME:
        return methods._BY_NAME[name]()
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        kind = pkgutil.resolve_name(name)
        if not (isinstance(kind, type) and issubclass(kind, methods.Method)):
            raise TypeError("it is not a subclass of streamvcl.methods.Method")
        composition = (own := kind()).compose()
        if not isinstance(composition, Composition) or isinstance(composition.family, Exact):
            raise TypeError("its compose() must return a parts.Composition for a network")
    except Exception as error:  # a user's code may raise anything
        raise ValueError(f"--method {name} cannot be used as module:Class: {error}") from error
    return own


def edition(name: str) -> dict[str, str]:
    """A digest of a user's code, so that an edited method is run again."""
    if name in methods._BY_NAME:
        return {}
    own, digest = method(name), hashlib.sha256()
    for kind in (*type(own).__mro__, *type(own.compose().penalty).__mro__):
        if kind.__module__.partition(".")[0] not in ("streamvcl", "pydantic", "builtins"):
            digest.update(Path(inspect.getfile(kind)).read_bytes())
    return {"code": digest.hexdigest()[:16]}
