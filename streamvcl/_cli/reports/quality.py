"""How good a model's answers for a file are, and whether it knows how good."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from streamvcl._cli.reports import charts
from streamvcl._cli.reports.document import Section, shown
from streamvcl._cli.scores import LEAST_PROBABILITY
from streamvcl._estimators import either
from streamvcl._estimators.classifier import ContinualClassifier

BINS = 10
COVERAGES = (0.5, 0.8, 0.9, 0.95)
MOST_POINTS = 500
HEADER = ["", "Model", "Naive"]
WORSE = "The model did worse than the naive guess."


class ClassQuality:
    """It keeps a few numbers of each row."""

    def __init__(self, model: ContinualClassifier) -> None:
        self.model, self.classes = model, model.classes_.tolist()
        self.places = {label: at for at, label in enumerate(self.classes)}
        self.parts: list[np.ndarray] = []

    def add(self, X: Any, y: list[Any]) -> None:
        p = self.model.predict_proba(X)
        truth = np.array([self.places.setdefault(label, len(self.places)) for label in y])
        own = np.where(truth < p.shape[1], p[np.arange(len(y)), truth.clip(max=p.shape[1] - 1)], 0)
        self.parts.append(np.array([truth, p.argmax(1), p.max(1), own, p[:, 0]]))

    def sections(self) -> list[Section]:
        truth, answers, confidence, own, first = np.hstack(self.parts)
        truth, answers, kept = truth.astype(int), answers.astype(int), either.kept(self.model)
        counts = np.bincount(truth, minlength=len(self.places))
        usual = np.bincount(kept.output, kept.w, len(counts)) if kept else counts
        usual = usual / usual.sum()
        losses = _log_loss(own), _log_loss(usual[truth])
        accuracies = np.mean(answers == truth), np.mean(usual.argmax() == truth)
        table = [HEADER, _row("Accuracy", *accuracies), _row("Log loss", *losses)]
        text = [
            "The naive guess is each class's share of "
            f"{'the rows learned' if kept else 'this file'}.",
            *[WORSE] * (losses[0] > losses[1]),
        ]
        if new := counts[len(self.classes) :].sum():
            text.append(f"Rows whose label the model has not learned: {new:,}.")
        what, p, is_so = "the predicted label", confidence, answers == truth
        if len(counts) == len(self.classes) == 2:
            rare = int(usual.argmin())
            what, p, is_so = repr(self.classes[rare]), 1 - first if rare else first, truth == rare
            table += [_row("AUC", roc_auc_score(is_so, p), 0.5)] if counts.all() else []
        return [
            Section("Scores", text, table),
            self._by_class(counts, truth, answers),
            _calibration(what, p, is_so),
        ]

    def _by_class(self, counts: np.ndarray, truth: np.ndarray, answers: np.ndarray) -> Section:
        hits = np.bincount(truth[truth == answers], minlength=len(counts))
        given, labels = np.bincount(answers, minlength=len(counts)), [*self.places]
        table = [["Class", "Rows", "Precision", "Recall"]]
        for at in np.argsort(-counts, stable=True)[: np.count_nonzero(counts)]:
            precision = f"{hits[at] / given[at]:.3f}" if given[at] else "-"
            table.append(
                [shown(labels[at]), f"{counts[at]:,}", precision, f"{hits[at] / counts[at]:.3f}"]
            )
        return Section("Classes", (), table)


class NumberQuality:
    def __init__(self, model: either.Model) -> None:
        self.model = model
        self.parts: list[np.ndarray] = []
        self.covered, self.widths = np.zeros((2, len(COVERAGES)))

    def add(self, X: Any, y: list[Any]) -> None:
        rest = np.array(y)
        for each, doubt in either.predictives(self.model, X):
            targets, rest = np.split(rest, [len(mean := each.mean())])
            lower, upper = np.transpose([each.interval(c, doubt) for c in COVERAGES], (2, 0, 1))
            self.covered += ((lower <= targets) & (targets <= upper)).sum(1)
            self.widths += (upper - lower).sum(1)
            self.parts.append(np.array([mean, targets]))

    def sections(self) -> list[Section]:
        (answers, y), kept = np.hstack(self.parts), either.kept(self.model)
        mean = np.average(kept.numbers, 0, kept.w) if kept else y.mean()
        errors = np.array([answers - y, mean - y])
        rmse, mae = np.square(errors).mean(1) ** 0.5, np.abs(errors).mean(1)
        table = [HEADER, ["RMSE", *map("{:.4g}".format, rmse)], ["MAE", *map("{:.4g}".format, mae)]]
        text = [
            f"The naive guess is {mean:.4g}, the mean of "
            f"{'the kept rows' if kept else 'this file'}.",
            *[WORSE] * bool(rmse[0] > rmse[1]),
        ]
        step = -(-len(y) // MOST_POINTS)
        covered, widths = self.covered / len(y), self.widths / len(y)
        intervals = [["Interval", "Targets inside", "Mean width"]]
        for stated, found, width in zip(COVERAGES, covered, widths, strict=True):
            intervals.append([f"{stated:.0%}", f"{found:.1%}", f"{width:.4g}"])
        chart = charts.reliability("Coverage", COVERAGES, covered, ("interval", "targets inside"))
        return [
            Section("Scores", text, table, [charts.forecasts(answers[::step], y[::step])]),
            Section("Coverage", (), intervals, [chart]),
        ]


def _calibration(what: str, p: np.ndarray, is_so: np.ndarray) -> Section:
    bins = np.minimum(p * BINS, BINS - 1).astype(int)
    used = np.flatnonzero(counts := np.bincount(bins))
    stated, found = (np.bincount(bins, each)[used] / counts[used] for each in (p, is_so))
    error = np.average(np.abs(stated - found), 0, counts[used])
    text = [f"The probability of {what} is off by {error:.3f} on average, in these bins."]
    table = [["Probability", "Share that was so", "Rows"]]
    table += [
        [f"{a:.2f}", f"{b:.2f}", f"{n:,}"]
        for a, b, n in zip(stated, found, counts[used], strict=True)
    ]
    chart = charts.reliability("Calibration", stated, found, ("probability", "share that was so"))
    return Section("Calibration", text, table, [chart])


def _log_loss(p: np.ndarray) -> float:
    return float(-np.log(p.clip(LEAST_PROBABILITY)).mean()) + 0.0  # and never -0


def _row(name: str, ours: Any, naive: Any) -> list[str]:
    return [name, f"{ours:.3f}", f"{naive:.3f}"]
