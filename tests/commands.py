"""For tests of `streamvcl learn` and `predict`, whose model is `m` and whose target is `y`."""

import csv
import io
import re
import shlex
from pathlib import Path

from helpers import fingerprint, invoke

from streamvcl._estimators import either
from streamvcl._features.inference import ColumnTypes


def learn(text, *flags, name="in.csv", encoding="utf-8"):
    if text is not None:
        Path(name).write_bytes(text.encode(encoding))
    return invoke("learn", name, "--target", "y", "--model", "m", *flags)


def predict(text, *flags, name="new.csv"):
    if text is not None:
        Path(name).write_text(text, "utf-8")
    return invoke("predict", name, "--model", "m", *flags)


def table(result):
    assert result.exit_code == 0, result.output
    return [*csv.DictReader(io.StringIO(result.stdout))]


def learned(model="m"):
    """The schema and the fingerprint, less how the rows were written and what the command notes."""
    model = either.load(model) if isinstance(model, str | Path) else model.clone({}, True)
    schema, model._notes, model._reader.types = model.schema, {}, ColumnTypes()
    return schema, fingerprint(model)


def advice(result):
    """Each flag that a refusal offers, as the arguments that a shell would make of it."""
    assert result.exit_code == 1, result.output
    valued = r"--(?:missing|label|decimal|date-format|categorical|ignore) (?:'[^']*'|[^ )\n]+)"
    found = re.findall(rf"{valued}|--force|--again|--classification", result.stderr)
    return [shlex.split(each.removesuffix(".") if each[-2:] != " ." else each) for each in found]
