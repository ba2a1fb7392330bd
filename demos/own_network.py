"""Your own torch module: a convolutional network meets the digits two classes at a time.

python demos/own_network.py
"""

import torch
from _output import save
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import nn

import streams
from streamvcl import ContinualClassifier, Solver, evaluate

PAIRS = [(0, 1), (2, 3), (4, 5), (6, 7), (8, 9)]


def convolutional():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)),  # rows arrive flat
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 10),
    )


def main(steps=30):
    X, y = load_digits(return_X_y=True)
    stream = streams.ClassIncremental((X / 16, y), groups=PAIRS)
    held_out = dict(zip(map(str, PAIRS), stream.iter_test_sets(), strict=True))
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, method in zip(panels, ["online-mle", "kron-td-vcl"], strict=True):
        model = ContinualClassifier(
            convolutional(),
            method,
            classes=range(10),
            chunk_size=40,
            replay=100,
            solver=Solver(min_steps=steps),
            seed=0,
        )
        result = evaluate(model, stream.iter_batches(50), held_out, every=50)
        print(f"{method:12} final accuracy {result.final_accuracy:.3f}")
        for name, curve in result.held_out.items():
            panel.plot(result.rows, curve, label=name)
        panel.set(title=method, xlabel="rows seen")
    panels[0].set_ylabel("held-out accuracy")
    figure.legend(*panel.get_legend_handles_labels(), title="digits", loc="outside right center")
    save(figure, "own_network.png")


if __name__ == "__main__":
    main()
