"""A context leaves and comes back. Who still knows it?

python demos/recurring.py
"""

import numpy as np
from _output import save
from matplotlib.figure import Figure
from river import forest

import streams
from streamvcl import ContinualClassifier, evaluate


def main(contexts=4):
    stream = streams.PermutedDigits(n_tasks=contexts, change="recurring")
    X, y = next(stream.iter_test_sets())
    models = {
        "streamvcl": ContinualClassifier(chunk_size=50, seed=0),
        "adaptive random forest": forest.ARFClassifier(seed=0),
        "plain network": ContinualClassifier(method="online-mle", chunk_size=50, seed=0),
    }
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    panel = figure.subplots()
    for name, model in models.items():
        result = evaluate(model, stream, {"first": (X, y)}, every=125, test_then_train=False)
        curve = result.held_out["first"]
        print(f"{name:24} mean accuracy on the first context {np.mean(curve):.3f}")
        panel.plot(result.rows, curve, label=name)

    visit = stream.n_samples / (3 * contexts)  # a recurring stream makes three rounds
    for start in np.arange(3) * contexts * visit:
        panel.axvspan(start, start + visit, color="0.9", zorder=0)
    panel.set(xlabel="rows seen", ylabel="held-out accuracy on the first context", ylim=(0, 1))
    panel.set_title(f"{contexts} pixel orders take turns; the first is shaded")
    figure.legend(loc="outside lower center", ncols=3)
    save(figure, "recurring.png")


if __name__ == "__main__":
    main()
