"""Do the weights that EWC marks as important move least, and does disturbing them hurt most?

python demos/ewc_premise.py

Single weights have no public API, so this reads the learner's private state.
"""

from dataclasses import replace

import numpy as np
import torch
from _output import save
from matplotlib.figure import Figure

import streams
from streamvcl import ContinualClassifier, Solver, methods

GROUPS, NOISE, DRAWS = 10, 0.2, 20


def snapshot_after_each_task(method, stream, epochs):
    solver = Solver(epochs=epochs, batch_size=64)
    model = ContinualClassifier(
        (100,), method, chunk_size=10**6, classes=range(10), solver=solver, seed=0
    )
    for X, y in stream.iter_batches(stream.task_ends[0]):
        model.learn_many(X, y)
        model.flush()
        yield model._engine.state.snapshot


def accuracy(snapshot, weights, X, y):
    changed = replace(snapshot, window=(snapshot.window[0]._replace(mean=weights),))
    return np.mean(changed.at_mean(X).argmax(1) == y)


def main(epochs=30):
    torch.manual_seed(0)
    stream = streams.PermutedDigits(n_tasks=2)
    runs = {
        name: list(snapshot_after_each_task(method, stream, epochs))
        for name, method in {"EWC": methods.EWC(), "no penalty": methods.OnlineMLE()}.items()
    }
    first = runs["EWC"][0]
    mean, fisher = first.window[0]
    importance = torch.cat([block.values.flatten() for block in fisher])
    groups, tenths = importance.argsort().tensor_split(GROUPS), range(1, GROUPS + 1)

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    moving, hurting = figure.subplots(1, 2)
    for name, (before, after) in runs.items():
        distance = (after.window[0].mean - before.window[0].mean).abs()
        moved = [float(distance[group].mean()) for group in groups]
        print(f"{name}: the least important tenth moved {moved[0]:.4f}, the most {moved[-1]:.4f}")
        moving.plot(tenths, moved, "o-", label=name)
    moving.set(title="Learning a second task", ylabel="mean distance moved", yscale="log")
    moving.legend()

    def disturbed(group):
        weights = mean.index_add(0, group, NOISE * torch.randn(len(group)))
        return accuracy(first, weights, *next(stream.iter_test_sets()))

    left = [np.mean([disturbed(group) for _ in range(DRAWS)]) for group in groups]
    print(f"noise on the least important tenth leaves {left[0]:.3f}, on the most {left[-1]:.3f}")
    hurting.plot(tenths, left, "o-")
    hurting.set(title=f"Noise of {NOISE} on one tenth", ylabel="accuracy on the first task")
    figure.supxlabel("tenth of the weights, from least to most important to the first task")
    save(figure, "ewc_premise.png")


if __name__ == "__main__":
    main()
