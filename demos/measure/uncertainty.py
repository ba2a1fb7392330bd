"""Retention, calibration and uncertainty on permuted MNIST, with nothing set but the widths.

python demos/measure/uncertainty.py DATA
"""

import sys

import numpy as np
import torch
from scipy import stats

import streams
from streamvcl import ContinualClassifier

CHECKS = [1000, 10_000, 60_000]  # within the first task
BINS = 15


def calibration_error(confidence, is_right):
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def auroc(familiar, strange):
    return stats.mannwhitneyu(strange, familiar).statistic / (len(strange) * len(familiar))


def measure(data, seed):
    stream = streams.StreamingPermutedMNISTHard(seed, data=data)
    digits, _ = next(stream.iter_test_sets())  # the first task keeps the pixels in order
    letters = np.vstack([X for X, _ in streams.SplitNotMNISTHard(data=data).iter_test_sets()])
    model, figures = ContinualClassifier(network=(100, 100), seed=seed), {}
    for count, (X, y) in enumerate(stream.iter_batches(1000), 1):
        model.learn_many(X, y)
        if (rows := 1000 * count) in (*CHECKS, stream.n_samples):
            familiar, strange = (model.predict_uncertainty(X).epistemic for X in (digits, letters))
            figures[f"epistemic nats on MNIST at {rows:,} rows"] = familiar.mean()
            figures[f"AUROC against notMNIST at {rows:,} rows"] = auroc(familiar, strange)

    answers = [(model.predict_proba(X), y) for X, y in stream.iter_test_sets()]
    p, y = map(np.concatenate, zip(*answers, strict=True))
    is_right = model.classes_[p.argmax(1)] == y
    return figures | {
        "accuracy on ten tasks": is_right.mean(),
        "accuracy on the first": is_right[: len(digits)].mean(),
        "expected calibration error": calibration_error(p.max(1), is_right),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    runs = [measure(sys.argv[1], seed) for seed in range(3)]
    for name in runs[0]:
        print(f"{name:44}{np.mean([run[name] for run in runs]):.4f}")
