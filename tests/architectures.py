"""The kinds of module that users bring, and two tasks on digits for them to learn in turn."""

import functools
from typing import NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.utils import parametrizations, rnn
from torch.utils.checkpoint import checkpoint

from streamvcl import ContinualClassifier

ROWS = 1400  # of each task; the other 397 test


def perceptron(*ending):
    return nn.Sequential(nn.Linear(64, 48), nn.ReLU(), nn.Linear(48, 10), *ending)


def convolutional():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(256, 10),
    )


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.first, self.second = (
            nn.Sequential(nn.Conv2d(n, 16, 3, stride, 1, bias=False), nn.BatchNorm2d(16))
            for n, stride in ((1, 2), (16, 1), (16, 1))
        )
        self.head = nn.Linear(256, 10)

    def forward(self, x):
        h = self.stem(x).relu()
        return self.head((h + self.second(self.first(h).relu())).relu().flatten(1))


class Recurrent(nn.Module):
    """It reads an image as 8 lines of 8 ids, each a place and a brightness."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(8 * 3, 4, sparse=True)
        self.lstm, self.head = nn.LSTM(32, 48, batch_first=True), nn.Linear(48, 10)

    def forward(self, ids):
        lines, lengths = self.embedding(ids).flatten(2), torch.full((len(ids),), 8)
        packed = rnn.pack_padded_sequence(lines, lengths, batch_first=True, enforce_sorted=False)
        return self.head(self.lstm(packed)[1][0][-1])


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.places = nn.Linear(16, 32), nn.Parameter(torch.zeros(4, 32))
        layer = nn.TransformerEncoderLayer(32, 2, 32, dropout=0.1, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 1), nn.Linear(128, 10)

    def forward(self, x):
        return self.head(self.encoder(self.project(x) + self.places).flatten(1))


def tied():
    layers = [nn.Linear(64, 48), nn.Linear(48, 48), nn.Linear(48, 48)]
    layers[2].weight = layers[1].weight
    return nn.Sequential(*(m for layer in layers for m in (layer, nn.ReLU())), nn.Linear(48, 10))


def reparametrised():
    first, second = nn.Linear(64, 48), nn.Linear(48, 48)
    return nn.Sequential(
        *(parametrizations.weight_norm(first), nn.ReLU()),
        *(parametrizations.spectral_norm(second), nn.ReLU()),
        nn.Linear(48, 10),
    )


def partly_frozen():
    return nn.Sequential(nn.Linear(64, 64).requires_grad_(False), perceptron())


class Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)


class Architecture(NamedTuple):
    build: object
    shape: tuple = (64,)
    reads_ids: bool = False

    def module(self, seed=0):
        torch.manual_seed(seed)
        return self.build()

    def task(self, number):
        """The second has its pixels in another order."""
        X, y = digits()
        X = X[:, np.random.default_rng(number).permutation(64)] if number else X
        if self.reads_ids:
            X = (2.99 * X).astype(np.int64) + 3 * (np.arange(64) % 8)
        return X.reshape(-1, *self.shape), y


ARCHITECTURES = {
    "perceptron": Architecture(perceptron),
    "convolutional": Architecture(convolutional, (1, 8, 8)),
    "residual, batch normalisation": Architecture(Residual, (1, 8, 8)),
    "embedding, packed LSTM": Architecture(Recurrent, (8, 8), reads_ids=True),
    "transformer encoder": Architecture(Transformer, (4, 16)),
    "tied weights": Architecture(tied),
    "weight and spectral norm": Architecture(reparametrised),
    "partly frozen": Architecture(partly_frozen),
    "ending in a softmax": Architecture(lambda: perceptron(nn.Softmax(1))),
    "torch.compile": Architecture(lambda: torch.compile(perceptron())),
    "DataParallel": Architecture(lambda: nn.DataParallel(perceptron())),
    "torch.fx": Architecture(lambda: torch.fx.symbolic_trace(perceptron())),
    "activation checkpointing": Architecture(lambda: Checkpointed(*perceptron())),
}


@functools.cache
def digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return (X[order] / 16).astype(np.float32), y[order]


def in_turn(architecture, seed=0, **settings):
    """Accuracy on the first task, on it after the second, and on the second."""
    model = ContinualClassifier(architecture.module(seed), seed=seed, **settings)
    tasks, scores = [architecture.task(0), architecture.task(1)], []
    for count, (X, y) in enumerate(tasks, 1):
        model.learn_many(X[:ROWS], y[:ROWS])
        scores += [np.mean(model.predict_many(X[ROWS:]) == y[ROWS:]) for X, y in tasks[:count]]
    return scores
