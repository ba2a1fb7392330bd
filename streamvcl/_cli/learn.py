"""A file into a model. The saved model changes only once the whole file has passed its checks."""

import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from streamvcl._cli import checks, ledger, targets
from streamvcl._cli.evidence import Evidence, gathered
from streamvcl._cli.features import FeatureColumns
from streamvcl._cli.file_pass import FilePass
from streamvcl._cli.hints import Hints
from streamvcl._cli.locks import locked
from streamvcl._cli.messages import flag, listed
from streamvcl._cli.reading import File
from streamvcl._estimators import either
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._estimators.regressor import ContinualRegressor
from streamvcl._features.readings import NUMBERS, Reading
from streamvcl._shared.atomic import check_writable, write_atomically
from streamvcl._shared.rows import Kind


class Request(NamedTuple):
    """The command's options, with the columns named as in the file."""

    target: str
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    labels: Sequence[str] = ()
    hints: Hints = Hints()
    is_regression: bool | None = None
    seed: int | None = None
    again: bool = False
    force: bool = False


def learn_file(file: File, request: Request, path: Path, plot: Path | None) -> bool:
    """Whether it got to the end."""
    for each in filter(None, (path, plot)):
        check_writable(each)
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"--plot must end in .png, .pdf or .svg, not {plot.name!r}")
    if plot and plot.resolve() == path.resolve():
        raise ValueError("--plot would overwrite the model")
    with locked(path):
        model = either.load(path) if path.exists() else None
        notes = either.notes(model) if model else {}
        hints = request.hints.over(Hints(*notes.get("hints", ())))
        target = Evidence(request.target, hints)
        gathered(file, {request.target: target})
        if model:
            _check_continuing(model, path, file, request, target)
        model = model or _created(request, target)

        entries = [ledger.Entry(*each) for each in notes.get("files", ())]
        entry, earlier = ledger.looked_up(file.path, entries)
        is_resumed = bool(earlier and earlier.size == entry.size and not earlier.is_finished)
        earlier = None if request.again and not is_resumed else earlier
        if earlier and earlier.is_finished and earlier.size == entry.size:
            print(f"{path} has already learned {file.path}. To learn it twice, pass --again.")
            return True
        file_pass = _prepared(file, model, request, earlier.rows if earlier else 0)
        if earlier:
            print(f"Its first {earlier.rows:,} rows have been learned. Going on from there.")
        warnings.filterwarnings("ignore", "feature .* has only levels")  # they are learned next
        _examine(file_pass, path, request.force or is_resumed)

        with _until_interrupted() as signals:
            is_finished = file_pass.learn(signals)
            file.check_unchanged()
            entry = entry._replace(
                rows=file_pass.done, is_finished=is_finished, name=file.path.name
            )
            others = [each for each in entries if each[:2] != entry[:2]]
            either.notes(model)["files"] = [[*each] for each in (*others, entry)]
            if path.exists() and (not earlier or earlier.is_finished):
                _keep_as_previous(path)
            model.save(path)
    file_pass.report()
    if not is_finished:
        print(f"Stopped after row {file_pass.done:,} of {file_pass.rows:,}. Run it again to go on.")
    print(f"Saved {path}, which has seen {model.status.rows_seen:,} rows.")
    if plot and file_pass.scores.rows:
        file_pass.scores.plot(plot)
    return is_finished


def _prepared(file: File, model: either.Model, request: Request, done: int) -> FilePass:
    """With every column's reading decided. The notes keep what a forgotten flag would lose."""
    notes, known = either.notes(model), {*map(file.find, model.schema.columns)}
    ignored = {*notes.get("ignored", ())}
    left_out = {request.target, *request.ignore, *map(file.find, ignored)}
    features = FeatureColumns(file, model, (c for c in file.columns if c not in left_out))
    declared = {}
    for name in features.names.keys() & {*request.categorical, *request.text}:
        stored = None if name in notes.get("lone", ()) else features.stored[name]
        kind = Kind.TEXT if name in request.text else Kind.CATEGORY
        declared[name] = stored._replace(kind=kind) if stored else Reading(kind)
    if known and known.isdisjoint(features.names):
        raise ValueError(f"the model knows {listed(features.lacking)}, but {file.description}")

    more: dict[str, Reading | None] = {}
    if "reading" in notes:
        more[request.target] = Reading(*notes["reading"])
    elif isinstance(model, ContinualRegressor):
        more[request.target] = NUMBERS if known else None
    survey = features.survey(request.hints, request.target)
    readings = features.settle(survey, declared, more)
    if not features.readings:
        raise ValueError(f"there is nothing to learn from: {file.description}")

    column: targets.TargetColumn
    if isinstance(model, ContinualClassifier):
        notes["labels"] = sorted({*notes.get("labels", ()), *request.labels})
        classes = model.classes_.tolist()
        column = targets.LabelColumn(classes, notes["labels"], survey.hints, notes.get("past"))
    else:
        if (reading := readings.get(request.target, NUMBERS)).kind != Kind.NUMBER:
            raise ValueError(
                f"the target {request.target!r} does not hold numbers: pass --classification"
            )
        notes["reading"] = [*reading]
        column = targets.NumberColumn(reading, notes.get("past"))
    notes.setdefault("target", request.target)
    notes.update(ignored=sorted(ignored | ({*request.ignore} - known)), past=column.past)
    if request.is_regression is False:
        notes["has_classes"] = True
    return FilePass(model, features, request.target, column, done)


def _examine(file_pass: FilePass, path: Path, is_forced: bool) -> None:
    if not (sample := file_pass.sample(checks.SAMPLE)):
        return
    X, y = sample
    for name in checks.copies_of_target(X, y):
        warnings.warn(
            f"column {name!r} gives the target away. If it is not known beforehand, start a new "
            f"model with {flag('ignore', name)}",
            stacklevel=1,
        )
    if is_forced:
        return
    X, past = file_pass.features.named(X), file_pass.column.past
    if why := checks.why_broken(either.flushed(file_pass.model), X, y, past["last"], past["run"]):
        raise ValueError(
            f"{file_pass.file.path} looks broken: {why}. {path} is unchanged. To learn the file "
            "anyway, pass --force"
        )


def _created(request: Request, target: Evidence) -> either.Model:
    is_regression, reason = request.is_regression, "as asked"
    if is_regression is None:
        is_regression, why = targets.has_numbers(target)
        other = "--classification" if is_regression else "--regression"
        reason = f"since {why} ({other} overrules this)"
    print(f"A new model: {_task(is_regression)} of {request.target!r}, {reason}.")
    kind = ContinualRegressor if is_regression else ContinualClassifier
    declared: dict[str, Any] = {
        "categorical": request.categorical or None,
        "text": request.text or None,
    }
    return kind(**declared, seed=request.seed or 0)


def _check_continuing(
    model: either.Model, path: Path, file: File, request: Request, target: Evidence
) -> None:
    is_regression, notes = isinstance(model, ContinualRegressor), either.notes(model)
    kinds = {file.find(name): reading.kind for name, reading in either.readings(model).items()}
    if request.is_regression not in (None, is_regression):
        raise ValueError(f"{path} is for {_task(is_regression)}: use another --model")
    if request.target in kinds:
        raise ValueError(f"{path} has {request.target!r} as a feature, so it cannot be the target")
    if (name := notes.get("target")) is not None and file.find(name) != request.target:
        raise ValueError(f"{path} predicts {name!r}, not {request.target!r}: use another --model")
    settled = kinds.keys() - {*map(file.find, notes.get("lone", ()))}
    for option, named, allowed in (
        ("categorical", request.categorical, {Kind.CATEGORY}),
        ("text", request.text, {Kind.CATEGORY, Kind.TEXT}),
    ):
        if late := [
            column for column in named if column in settled and kinds[column] not in allowed
        ]:
            raise ValueError(
                f"{path} was started without {flag(option, late[0])}: use another --model"
            )
    if isinstance(model, ContinualClassifier) and request.is_regression is None:
        has_numbers, why = targets.has_numbers(target)
        if (
            has_numbers
            and not notes.get("has_classes")
            and len(model.classes_) <= targets.MOST_CLASSES
        ):
            raise ValueError(
                f"{path} is a classifier, but here {request.target!r} looks like a quantity: "
                f"{why}. Learn the files into another --model, with --regression. If its values "
                "are classes, pass --classification"
            )
    print(f"Continuing {path}: {_task(is_regression)} of {request.target!r}.")
    if request.seed not in (None, model.seed):
        print("It keeps its own seed.")


def _task(is_regression: bool) -> str:
    return "regression" if is_regression else "classification"


def _keep_as_previous(path: Path) -> None:
    content, mode = path.read_bytes(), path.stat().st_mode & 0o777
    with suppress(PermissionError):  # it is then kept under another name, and the run goes on
        write_atomically(f"{path}.previous", lambda file: file.write(content), mode)


@contextmanager
def _until_interrupted() -> Iterator[list[int]]:
    """The first signal is only noted, so that a row or a save is never cut in half."""
    signals: list[int] = []

    def note(number: int, frame: object) -> None:
        signals.append(number)
        signal.signal(number, signal.SIG_DFL)

    with ExitStack() as after:
        for number in (signal.SIGINT, signal.SIGTERM):
            after.callback(signal.signal, number, signal.signal(number, note))
        yield signals
