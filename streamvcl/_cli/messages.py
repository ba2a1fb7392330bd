"""The library's messages as the commands put them."""

import os
import shlex
import subprocess
from collections.abc import Iterable
from typing import Any

from streamvcl._shared.errors import InputProblem, Remedy

FOR_FILES = {
    Remedy.CLIP: "Clip it, or leave the cell empty for a missing value",
    Remedy.REGRESSOR: "A count or a continuous target needs --regression",
}


def for_files(message: object) -> str:
    return message.worded(FOR_FILES) if isinstance(message, InputProblem) else str(message)


def flag(name: str, value: object) -> str:
    """As it is typed in a shell."""
    text = str(value)
    return f"--{name} {subprocess.list2cmdline([text]) if os.name == 'nt' else shlex.quote(text)}"


def listed(values: Iterable[Any], most: int = 12) -> str:
    values = [*values]
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(repr, values[:most])) + rest
