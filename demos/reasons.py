"""What a fraud model goes by: over all payments, and for the one that it finds most suspicious.

python demos/reasons.py
"""

import numpy as np
from _output import save
from matplotlib.figure import Figure
from scipy.special import expit

from streamvcl import ContinualClassifier

NOTES = ["monthly rent", "lunch with friends", "train ticket", "urgent gift card", "a new sofa"]


def payments(count, rng):
    """Fraud is likelier for large amounts, at night, on new accounts and for gift cards."""
    for _ in range(count):
        x = {
            "amount": round(rng.lognormal(4, 1), 2),
            "hour": int(rng.integers(24)),
            "account days": int(rng.exponential(400)),
            "note": f"{rng.choice(NOTES)} no {rng.integers(1000)}",
            "browser": str(rng.choice(["chrome", "firefox", "safari"])),
            "screen width": int(rng.integers(300, 2000)),
        }
        risk = np.log(x["amount"]) + 2 * (x["hour"] < 5) + 2 * (x["account days"] < 60)
        yield x, "fraud" if rng.random() < expit(risk + 2.5 * ("gift" in x["note"]) - 8) else "ok"


def main(rows=8000):
    rng, model = np.random.default_rng(0), ContinualClassifier(text=["note"], seed=0)
    model.learn_many(*zip(*payments(rows, rng), strict=True))
    new = [x for x, _ in payments(300, rng)]
    worst = max(new, key=lambda x: model.predict_proba_one(x)["fraud"])
    print(model.debug_one(worst, label="fraud"))

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    overall, single = figure.subplots(1, 2)
    shares = model.importances
    overall.barh([*shares], [*shares.values()])
    overall.set(title="Over all payments", xlabel="share in the answers")

    parts = model.explain(worst, label="fraud")
    base = parts.pop("base")
    names = sorted(parts, key=lambda name: -abs(parts[name]))
    steps = np.array([parts[name] for name in names])
    colours = np.where(steps > 0, "C3", "C2")
    labels = [f"{name} = {worst[name]}" for name in names]
    single.barh(labels, steps, left=base + steps.cumsum() - steps, color=colours)
    single.axvline(base, color="grey", linestyle=":")
    single.set(title="One payment, from the base up", xlabel="probability of fraud", xlim=(0, 1))
    for axes in (overall, single):
        axes.invert_yaxis()
    save(figure, "reasons.png")


if __name__ == "__main__":
    main()
