"""Choose an offer for each visitor, learning from clicks alone. A new offer comes halfway.

python demos/bandit.py
"""

import numpy as np
from _output import save
from matplotlib.figure import Figure
from river import bandit, preprocessing

from streamvcl import ContinualClassifier, ThompsonSampling


def click_rates(x):
    return {
        "discount": 0.5 if x["basket"] < 25 or x["basket"] > 100 else 0.1,
        "free delivery": 0.45 if x["city"] == "Bergen" and x["basket"] > 25 else 0.15,
        "loyalty points": 0.25,
        "gift wrap": 0.6 if x["city"] == "Oslo" else 0.05,
    }


def regrets(policy, rounds, prepared=lambda x: x):
    rng = np.random.default_rng(0)
    for t in range(rounds):
        x = {"city": str(rng.choice(["Oslo", "Bergen", "Bodø"])), "basket": rng.lognormal(3.9, 0.8)}
        rates, context = click_rates(x), prepared(x)
        offers = [*rates][: 3 if t < rounds / 2 else 4]
        offer = policy.pull(offers, context=context)
        policy.update(offer, context, rng.random() < rates[offer])
        yield max(map(rates.get, offers)) - rates[offer]


def main(rounds=8000):
    scaler = preprocessing.StandardScaler()

    def encoded(x):
        scaler.learn_one(numbers := {"basket": x["basket"]})
        return scaler.transform_one(numbers) | {x["city"]: 1}

    runs = {
        "ThompsonSampling": regrets(ThompsonSampling(ContinualClassifier(seed=0)), rounds),
        "River's LinUCB": regrets(bandit.LinUCBDisjoint(seed=0), rounds, encoded),
    }
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, run in runs.items():
        axes.plot(lost := np.cumsum([*run]), label=name)
        print(f"{name}: {lost[-1]:.0f} clicks lost")
    axes.axvline(rounds / 2, color="grey", linestyle=":", label="a new offer")
    axes.set(xlabel="visitors", ylabel="clicks lost, beside the best offers")
    axes.legend()
    save(figure, "bandit.png")


if __name__ == "__main__":
    main()
