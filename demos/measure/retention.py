"""How much of permuted MNIST the learner keeps, under other settings than the benchmark's.

python demos/measure/retention.py DATA [chunks] [no-replay] [new-classes] [fifty-fixed] [fifty]
"""

import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

import streams
from streamvcl import ContinualClassifier, RecentChunks
from streamvcl._benchmarks.tuned import PERMUTED_MNIST

SEEDS = range(3)
CHUNK_SIZES = [500, 2000, 6000, 60_000]


def as_in_the_paper(seed, method="kron-td-vcl", **changes):
    settings = {"chunk_size": 60_000, "replay": RecentChunks(chunks=2, rows=200), **changes}
    tuned, _ = PERMUTED_MNIST.of(method)
    return ContinualClassifier((100, 100), tuned, detect_drift=False, seed=seed, **settings)


def task_accuracies(model, stream, flushes=True):
    for X, y in stream.iter_batches(1000):
        model.learn_many(X, y)
    if flushes:
        model.flush()
    return [np.mean(model.predict_many(X) == y) for X, y in stream.iter_test_sets()]


def report(label, runs):
    """Print the mean over seeds of the accuracy on all tasks, on the first and on the newest."""
    overall, by_task = np.mean(runs, axis=1), np.mean(runs, axis=0)
    print(
        f"{label:32} all {overall.mean():.4f} ± {2 * overall.std(ddof=1):.4f}"
        f"   first {by_task[0]:.3f}   newest {by_task[-1]:.3f}",
        flush=True,
    )
    return overall


def permuted(data, label, n_tasks=10, **changes):
    runs = []
    for seed in SEEDS:
        stream = streams.StreamingPermutedMNISTHard(seed, data=data, n_tasks=n_tasks)
        runs.append(task_accuracies(as_in_the_paper(seed, **changes), stream))
    return report(label, runs)


def chunks(data):
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    panel = figure.subplots()
    for method, family in {"kron-td-vcl": "Kronecker", "td-vcl": "mean-field"}.items():
        finals = np.array(
            [
                permuted(data, f"{method}, chunks of {size}", method=method, chunk_size=size)
                for size in CHUNK_SIZES
            ]
        )
        panel.plot(CHUNK_SIZES, finals.mean(1), "o-", label=f"{family} ({method})")
        panel.fill_between(CHUNK_SIZES, finals.min(1), finals.max(1), alpha=0.2)
    panel.set(xscale="log", xlabel="mean rows per chunk", ylabel="final accuracy on ten tasks")
    panel.set_xticks(CHUNK_SIZES, [f"{size:,}" for size in CHUNK_SIZES])
    panel.set_title("Streaming permuted MNIST: mean and range of 3 seeds")
    panel.grid(alpha=0.3)
    panel.legend()
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/chunk-sizes.png", dpi=120)


def no_replay(data):
    permuted(data, "replay=0, chunks of 6000", replay=0, chunk_size=6000)


def new_classes(data):
    runs = []
    for seed in SEEDS:
        stream = streams.ClassIncrementalMNIST(seed, data=data)
        runs.append(task_accuracies(ContinualClassifier(replay=400, seed=seed), stream))
    report("digits in pairs, replay=400", runs)


def fifty_fixed(data):
    permuted(data, "50 permutations", n_tasks=50)


def fifty(data):
    """The default network, which grows."""
    runs = []
    for seed in SEEDS:
        stream = streams.StreamingPermutedMNISTHard(seed, data=data, n_tasks=50)
        runs.append(task_accuracies(model := ContinualClassifier(seed=seed), stream, flushes=False))
        print(
            f"seed {seed}: all {np.mean(runs[-1]):.4f}, first {runs[-1][0]:.4f}, newest "
            f"{runs[-1][-1]:.4f}; {model.status.concept_changes} changes of concept",
            flush=True,
        )
    report("50 permutations, defaults", runs)


if __name__ == "__main__":
    torch.set_num_threads(1)
    experiments = {
        "chunks": chunks,
        "no-replay": no_replay,
        "new-classes": new_classes,
        "fifty-fixed": fifty_fixed,
        "fifty": fifty,
    }
    for name in sys.argv[2:] or experiments:
        experiments[name](sys.argv[1])
