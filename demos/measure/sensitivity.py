"""How TD-VCL's accuracy follows n, lambda and tau, and what older posteriors add to replay.

python demos/measure/sensitivity.py DATA

Permuted MNIST with boundaries, validation rows, one seed, one epoch. One setting moves at a time.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

import streams
from streamvcl import ContinualClassifier, RecentChunks, Solver, methods, parts

GRID = {"n": [1, 2, 4, 8], "lam": [0, 0.25, 0.5, 0.75, 1], "tau": [0.005, 0.015, 0.05, 0.2, 1]}


class WithoutReplay(methods.TDVCL):
    """`replay=0` would not do, since it also shortens the window to one posterior."""

    def compose(self):
        whole = super().compose()
        return parts.Composition(family=whole.family, penalty=whole.penalty)


VARIANTS = {
    "older posteriors and replay (td-vcl)": methods.TDVCL,
    "replay alone (vcl-replay)": methods.VCLReplay,
    "older posteriors alone (td-vcl, no replay)": WithoutReplay,
}


@cache
def accuracy(data, method):
    stream = streams.PermutedMNISTHard(data=data, validation=True)
    replay = RecentChunks(chunks=2, rows=200)
    switches = {"detect_drift": False, "seed": 0}
    model = ContinualClassifier(
        (100, 100), method, chunk_size=10**6, replay=replay, solver=Solver(epochs=1), **switches
    )
    for X, y in stream.iter_batches(stream.task_ends[0]):
        model.learn_many(X, y)
        model.flush()
    return np.mean([np.mean(model.predict_many(X) == y) for X, y in stream.iter_test_sets()])


def main(data):
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = figure.subplots(1, len(GRID), sharey=True)
    for panel, (setting, values) in zip(panels, GRID.items(), strict=True):
        for label, method in VARIANTS.items():
            scores = [accuracy(data, method(**{setting: value})) for value in values]
            print(setting, values, label, np.round(scores, 3), flush=True)
            panel.plot(values, scores, "o-", label=label)
        panel.set(xlabel=setting, xscale="linear" if setting == "lam" else "log")
        panel.set_xticks(values, map(str, values))
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("final accuracy on ten tasks")
    figure.suptitle("Permuted MNIST, around n = 8, lam = 0.5, tau = 0.05")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/sensitivity.png", dpi=120)


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(sys.argv[1])
