"""Abstain where the model is unsure, and ask for the labels of such rows alone.

python demos/abstain.py
"""

from collections import deque

import numpy as np
from _output import save
from matplotlib.figure import Figure

import streams
from streamvcl import ContinualClassifier

BUDGET = 0.15  # the share of rows whose label we may ask for


def learn_on_a_budget(rows, X_test, y_test, criterion):
    """The model, and its accuracy after every tenth label. It asks where `criterion` is highest."""
    model, recent, labels, curve = ContinualClassifier(seed=0), deque(maxlen=100), 0, {}
    for x, y in rows:
        if labels >= 20:
            recent.append(criterion(model, x))
            if recent[-1] < np.quantile(recent, 1 - BUDGET):
                continue
        model.learn_one(x, y)
        if (labels := labels + 1) % 10 == 0:
            curve[labels] = np.mean(model.predict_many(X_test) == y_test)
    return model, curve


def main(rows=1498):
    stream, rng = streams.PermutedDigits(n_tasks=1), np.random.default_rng(0)
    X, y = next(stream.iter_test_sets())
    criteria = {
        "at random": lambda model, x: rng.random(),
        "when unsure": lambda model, x: model.predict_uncertainty(x).epistemic,
    }
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    asking, abstaining = figure.subplots(1, 2)
    for name, criterion in criteria.items():
        model, curve = learn_on_a_budget(stream.take(rows), X, y, criterion)
        print(f"asking {name}: accuracy {curve[max(curve)]:.3f} after {max(curve)} labels")
        asking.plot(list(curve), list(curve.values()), label=name)
    asking.set(title="Asking for labels", xlabel="labels bought", ylabel="held-out accuracy")
    asking.legend()

    surest_first = np.argsort(model.predict_uncertainty(X).total)
    is_right, answered = (model.predict_many(X) == y)[surest_first], np.arange(1, len(y) + 1)
    abstaining.plot(answered / len(y), is_right.cumsum() / answered, color="C1")
    abstaining.set(
        title="Abstaining when unsure",
        xlabel="share of held-out rows answered",
        ylabel="accuracy of the answers",
    )
    save(figure, "abstain.png")


if __name__ == "__main__":
    main()
