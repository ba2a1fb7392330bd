"""`ThompsonSampling` beside River's LinUCB, and beside simpler policies on the same model.

python demos/measure/bandits.py DATA [--validation]
"""

import random
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from river import bandit, compose, preprocessing
from scipy.special import expit
from sklearn.datasets import load_digits

from streamvcl import ContinualClassifier, ContinualRegressor, ThompsonSampling

ROUNDS = 10_000
FILES = {"adult": "adult", "insects": "insects_gradual_balanced"}


def of_classes(name, data, rng):
    """Contexts, and rounds by arms of the expected and the actual rewards: 1 for the right one."""
    if name == "digits":
        X, y = load_digits(return_X_y=True, as_frame=True)
    else:
        X = pd.read_csv(data / "tabular" / f"{FILES[name]}.csv.gz")
        y = X.pop(X.columns[-1])
    order = rng.permutation(len(X))[:ROUNDS]
    rewards = pd.get_dummies(y.iloc[order], dtype=int).to_numpy()
    return X.iloc[order].to_dict("records"), rewards, rewards


def generated(name, data, rng):
    rounds, arms = (8000, 25) if name == "clicks" else (2500, 5)
    X = rng.normal(size=(rounds, 5))
    scores = X @ rng.normal(size=(5, arms))
    if name == "clicks":
        rewards = rng.binomial(1, expected := expit(0.4 * scores - 2.5))
    else:
        expected = 0.5 + 0.1 * scores if name == "linear" else 0.5 * np.sin(scores / 1.5)
        rewards = rng.normal(expected, 0.3)
    return pd.DataFrame(X).add_prefix("x").to_dict("records"), expected, rewards


class EpsilonGreedy:
    def __init__(self, model, epsilon):
        self.model, self.epsilon, self.rng = model, epsilon, random.Random(model.seed)

    def pull(self, arms, context):
        if self.rng.random() < self.epsilon:
            return self.rng.choice(arms)
        if isinstance(self.model, ContinualRegressor):
            values = self.model.predict_many([context] * len(arms), task=arms)
        else:
            values = self.model.predict_proba([context] * len(arms), task=arms)[:, 1]
        return self.rng.choice([arm for arm in arms if values[arm] == values.max()])

    def update(self, arm, context, reward):
        self.model.learn_one(context, reward, task=arm)


class LinUCB:
    """With the scaler, the encoder and the intercept that it needs."""

    def __init__(self, seed):
        self.policy = bandit.LinUCBDisjoint(seed=seed)
        self.prepare = (compose.SelectType(int, float) | preprocessing.StandardScaler()) + (
            compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True)
        )

    def pull(self, arms, context):
        self.prepare.learn_one(context)
        self.last = self.prepare.transform_one(context) | {"intercept": 1}
        return self.policy.pull(arms, context=self.last)

    def update(self, arm, context, reward):
        self.policy.update(arm, self.last, reward)


def played(policy, contexts, expected, rewards):
    """The regret, and the seconds."""
    arms, pulled, start = [*range(rewards.shape[1])], [], time.process_time()
    for context, own in zip(contexts, rewards.tolist(), strict=True):
        pulled.append(arm := policy.pull(arms, context=context))
        policy.update(arm, context, own[arm])
    regrets = expected.max(1) - expected[np.arange(len(pulled)), pulled]
    return regrets.sum(), time.process_time() - start


def measure(name, data, seed):
    make = of_classes if name in (*FILES, "digits") else generated
    problem, model = make(name, data, np.random.default_rng(seed)), ContinualRegressor
    if problem[2].dtype.kind == "i":
        model = partial(ContinualClassifier, classes=[0, 1])
    policies = [ThompsonSampling(model(seed=seed)), LinUCB(seed)]
    policies += [EpsilonGreedy(model(seed=seed), epsilon) for epsilon in (0, 0.05)]
    regrets, seconds = zip(*(played(policy, *problem) for policy in policies), strict=True)
    return *regrets, seconds[0] / seconds[1]


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "feature ")  # levels that the first rounds have not had
    data, seeds = Path(sys.argv[1]), range(10, 13) if "--validation" in sys.argv else range(3)
    measure("digits", data, 99)  # which compiles
    print(f"{'regret':8}{'Thompson':>10}{'LinUCB':>10}{'greedy':>10}{'5% random':>10}  cost ratio")
    for name in ("adult", "digits", "insects", "curved", "linear", "clicks"):
        *regrets, cost = np.mean([measure(name, data, seed) for seed in seeds], 0)
        print(f"{name:8}", *(f"{each:9.0f}" for each in regrets), f"{cost:8.1f}", flush=True)
