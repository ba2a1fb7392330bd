"""Our cost as a ratio to baselines that are timed in the same run, with the same threads.

python demos/measure/speed.py DATA [SECTION ...] [--device cuda]

A pass is one epoch of a plain PyTorch MLP with Adam, batch 256, over the stream's 600,000 rows.
"""

import argparse
import itertools
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from river import forest
from tabular import ours, read, test_then_train
from torch import nn

import streams
import streamvcl
from streamvcl import ContinualClassifier, RecentChunks, Solver, methods
from streamvcl._benchmarks.benchmarks import BENCHMARKS

BENCHMARK = BENCHMARKS["streaming-permuted-mnist-hard"]
BATCH = 256
ROUNDS = 11


class Clock:
    """Adds up the time spent inside its `with` blocks."""

    seconds = 0.0

    def __enter__(self):
        self.started = self._now()
        return self

    def __exit__(self, *error):
        self.seconds += self._now() - self.started

    def _now(self):
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()


class Plain:
    def __init__(self, device):
        layers = [nn.Linear(784, 100), nn.ReLU(), nn.Linear(100, 100), nn.ReLU()]
        self.network, self.device = nn.Sequential(*layers, nn.Linear(100, 10)).to(device), device
        self.adam = torch.optim.Adam(self.network.parameters())

    def learn_many(self, X, y):
        for x, labels in batches(X, y, self.device):
            self.adam.zero_grad()
            nn.functional.cross_entropy(self.network(x), labels).backward()
            self.adam.step()


class Floor(Plain):
    """The matrix products of `Plain`'s step, and nothing else."""

    @torch.no_grad()
    def learn_many(self, X, y):
        first, second, third = (layer.weight for layer in self.network[::2])
        for x, _ in batches(X, y, self.device):
            out = (deep := (hidden := x @ first.T) @ second.T) @ third.T
            by_hidden = (by_deep := out @ third) @ second
            _ = out.T @ deep, by_deep.T @ hidden, by_hidden.T @ x


class Rounded:
    """A model that learns with torch's switch for products in bfloat16 turned on."""

    def __init__(self, model):
        self.model = model

    def learn_many(self, X, y):
        self._call(self.model.learn_many, X, y)

    def flush(self):
        self._call(getattr(self.model, "flush", int))

    def _call(self, method, *arguments):
        torch.set_float32_matmul_precision("medium")
        method(*arguments)
        torch.set_float32_matmul_precision("highest")


def batches(X, y, device):
    return zip(*(torch.from_numpy(a).to(device).split(BATCH) for a in (X, y)), strict=True)


def learner(device, method, solver, **changes):
    settings = {"chunk_size": 60_000, "replay": RecentChunks(chunks=2, rows=200), **changes}
    switches = {"detect_drift": False}
    return ContinualClassifier(
        (100, 100), method, solver=solver, device=device, seed=0, **settings, **switches
    )


def race(models, items):
    """Each model's seconds. They take turns on the items, so that a busy spell hits them alike."""
    clocks = {name: Clock() for name in models}
    for item in items:
        for name, model in models.items():
            with clocks[name]:
                model.learn_many(*item)
    for name, model in models.items():
        with clocks[name]:
            getattr(model, "flush", int)()
    return {name: clock.seconds for name, clock in clocks.items()}


def show(label, ratio, note=""):
    print(f"{label:52}{ratio:7.2f}  {note}", flush=True)


def show_rounds(label, ratios):
    low, median, high = np.percentile(ratios, [25, 50, 75])
    show(label, median, f"quartiles {low:.2f} and {high:.2f}, of {len(ratios)} rounds")


def first_task(data):
    return next(streams.PermutedMNISTHard(data=data).iter_batches(60_000))


def accuracy(model, stream):
    return np.mean([np.mean(model.predict_many(X) == y) for X, y in stream.iter_test_sets()])


def passes(data, device):
    stream = streams.StreamingPermutedMNISTHard(data=data)
    tuned = BENCHMARK.setup().tuned
    models = {
        "td-vcl, in haste": learner(
            device, methods.TDVCL(n=2), Solver(epochs=0.5, curvature_rows=2000)
        ),
        "td-vcl, one epoch": learner(device, "td-vcl", Solver(epochs=1)),
        "td-vcl, as the benchmark runs it": learner(device, *tuned.of("td-vcl")),
        "kron-td-vcl, in haste": learner(
            device,
            methods.KronTDVCL(n=1, tau=0.01, prior_log_variance=-8, smoothing=0.3),
            Solver(epochs=0.7, batch_size=448, curvature_rows=1500),
        ),
        "kron-td-vcl, one epoch": learner(device, tuned.of("kron-td-vcl")[0], Solver(epochs=1)),
        "kron-td-vcl, as the benchmark runs it": learner(device, *tuned.of("kron-td-vcl")),
        "kron-td-vcl, chunks of 6,000": learner(device, *tuned.of("kron-td-vcl"), chunk_size=6000),
    }
    first = [next(stream.iter_batches(BATCH))]
    race({"imports": Plain(device), "compiles": learner(device, "td-vcl", Solver())}, first)
    for name, model in models.items():
        seconds = race({"pass": Plain(device), name: model}, stream.iter_batches(8 * BATCH))
        note = f"accuracy {accuracy(model, stream):.3f}; a pass took {seconds['pass']:.1f} s"
        show(f"passes: {name}", seconds[name] / seconds["pass"], note)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB
    show("peak resident memory so far, in GiB", peak)


def bfloat16(data, device):
    """It changes nothing on a processor without such products."""
    stream = streams.StreamingPermutedMNISTHard(data=data)
    race({"compiles": learner(device, "td-vcl", Solver())}, [next(stream.iter_batches(BATCH))])
    for name in ("plain MLP", "td-vcl", "kron-td-vcl"):
        pair = [
            Plain(device)
            if name == "plain MLP"
            else learner(device, *BENCHMARK.setup().tuned.of(name))
            for _ in range(2)
        ]
        seconds = race({32: pair[0], 16: Rounded(pair[1])}, stream.iter_batches(8 * BATCH))
        scores = [] if name == "plain MLP" else [f"{accuracy(m, stream):.3f}" for m in pair]
        show(f"bfloat16 over float32: {name}", seconds[16] / seconds[32], " to ".join(scores))


def steps(data, device):
    """A step's cost is what 1,000 more steps add to an update."""
    X, y = (array[: 16 * BATCH] for array in first_task(data))

    def step_of(method, **options):
        pair = {
            count: learner(device, method, Solver(epochs=1, min_steps=count, **options))
            for count in (16, 1016)
        }
        for _ in range(method.n):
            race({"fills the window": pair[16]}, [(X, y)])

        def measure():
            pair[1016]._engine.state = pair[16]._engine.state
            seconds = race(pair, [(X, y)])
            return (seconds[1016] - seconds[16]) / 1000

        return measure

    def step_of_baseline(model):
        return lambda: race({"": model}, [(X, y)] * 32)[""] / (32 * 16)

    contestants = {
        "plain": step_of_baseline(Plain(device)),
        "floor": step_of_baseline(Floor(device)),
        "mean-field": step_of(methods.TDVCL()),
        "Kronecker": step_of(methods.KronTDVCL()),
        **{f"n = {n}": step_of(methods.TDVCL(n=n)) for n in (1, 2, 32)},
    }
    if device != "cpu":
        contestants["captured"] = step_of(methods.TDVCL(), cuda_graph=True)
    rounds = [[measure() for measure in contestants.values()] for _ in range(ROUNDS)]
    step = dict(zip(contestants, np.transpose(rounds), strict=True))
    pairs = [("plain", "floor"), ("mean-field", "plain"), ("Kronecker", "plain")]
    pairs += [("n = 32", "n = 1"), ("n = 32", "n = 2")]
    for name, baseline in pairs + [("captured", "mean-field")] * (device != "cpu"):
        show_rounds(f"step: {name} over {baseline}", step[name] / step[baseline])


def frames(data, device):
    X, y = first_task(data)
    clocks = {pd.DataFrame: Clock(), np.asarray: Clock()}
    models = {form: learner(device, "td-vcl", Solver(), chunk_size=6000) for form in clocks}
    for start, form in itertools.product([*range(0, len(X), 1000)] * 3, clocks):
        rows, labels = form(X[start : start + 1000]), y[start : start + 1000]
        with clocks[form]:
            models[form].learn_many(rows, labels)
    ratio = clocks[pd.DataFrame].seconds / clocks[np.asarray].seconds
    show("learn_many from a frame over an array", ratio)


def rows(data, device):
    elec2, clocks = read(data, "elec2"), [Clock(), Clock()]
    test_then_train(ours(0), elec2[:100], 0)  # compiles
    for seed in range(3):
        models = [ours(seed), forest.ARFClassifier(seed=seed)]
        for start in range(0, len(elec2), 2000):
            for model, clock in zip(models, clocks, strict=True):
                with clock:
                    for x, y in elec2[start : start + 2000]:
                        model.predict_proba_one(x)
                        model.learn_one(x, y)
    arf_row = clocks[1].seconds / (3 * len(elec2))
    note = f"ARF takes {arf_row * 1e6:.0f} us a row"
    show("one row of elec2, over ARF", clocks[0].seconds / clocks[1].seconds, note)

    X, y = (array[:20_000] for array in first_task(data))
    digits = ((dict(enumerate(x.tolist())), label) for x, label in zip(X, y, strict=True))
    for name, source in {"elec2": elec2, "MNIST": digits}.items():
        model, pauses = ContinualClassifier(seed=0), []
        for x, y in source:
            with Clock() as clock:
                model.learn_one(x, y)
            pauses.append(clock.seconds)
        note = f"{max(pauses) * 1e3:.0f} ms"
        show(
            f"worst pause on {name}, in thousands of ARF's rows", max(pauses) / arf_row / 1e3, note
        )


def bulk(data, device):
    """With nothing set, over the same without drift detection."""
    stream = streams.StreamingPermutedMNISTHard(data=data, n_tasks=3)
    bare = {"detect_drift": False}
    race({"compiles": ContinualClassifier(seed=0)}, [next(stream.iter_batches(100))])
    models = {
        "defaults": ContinualClassifier(device=device, seed=0),
        "bare": ContinualClassifier(device=device, seed=0, **bare),
    }
    seconds = race(models, stream.iter_batches(8 * BATCH))
    show("defaults over the network alone, in bulk", seconds["defaults"] / seconds["bare"])


def devices(data, device):
    """The default model on `device` over the same on the CPU, by the size of its network."""
    X, y = first_task(data)
    for network in ((25,), (100,), (400,), (1000,)):
        pair = {name: ContinualClassifier(network, device=name, seed=0) for name in ("cpu", device)}
        race(pair, [(X[:2000], y[:2000])])  # compiles, and loads the kernels
        learning = race(pair, zip(*(np.split(a[2000:8000], 3) for a in (X, y)), strict=True))
        weights = sum(each.mean.numel() for each in pair["cpu"].posterior.values())
        ratios = []
        for size in (1, 500):
            clocks = {name: Clock() for name in pair}
            for start, (name, model) in itertools.product(range(20), pair.items()):
                with clocks[name] if start else Clock():  # the first call draws the networks
                    model.predict_proba(X[start : start + size])
            ratios.append(clocks[device].seconds / clocks["cpu"].seconds)
        note = "to predict one row {:.2f}; 500 rows {:.2f}".format(*ratios)
        label = f"{device} over the CPU, to learn {weights:,} weights"
        show(label, learning[device] / learning["cpu"], note)


FIRST_USE = """
import time
from streamvcl import ContinualClassifier
model, started = ContinualClassifier(seed=0), time.perf_counter()
for i in range(50):
    model.predict_one({"x": i % 3})
    model.learn_one({"x": i % 3}, i % 3)
print(time.perf_counter() - started)
"""


def compiling(data, device):
    """A new copy of the package, in which nothing can be written, and an empty user's cache."""
    with tempfile.TemporaryDirectory() as folder:
        source, ignored = Path(streamvcl.__file__).parent, shutil.ignore_patterns("__pycache__")
        copy = shutil.copytree(source, Path(folder, "streamvcl"), ignore=ignored)
        for package in copy.rglob("__init__.py"):
            package.with_name("__pycache__").touch()  # a file in its place stops even root
        environment = os.environ | {"XDG_CACHE_HOME": folder, "PYTHONPATH": folder}
        for process in ("first", "second"):
            command = [sys.executable, "-c", FIRST_USE]
            seconds = float(subprocess.check_output(command, cwd=folder, env=environment))
            show(f"seconds for 50 rows in the {process} process", seconds)


def threads(data, device):
    X, y = first_task(data)
    for name in ("plain MLP", "td-vcl", "kron-td-vcl"):
        seconds = {1: [], 2: []}
        for count in (1, 2) * ROUNDS:
            torch.set_num_threads(count)
            model = Plain(device) if name == "plain MLP" else learner(device, name, Solver())
            seconds[count].append(race({name: model}, [(X, y)])[name])
        show_rounds(f"gain from a second thread: {name}", np.divide(seconds[1], seconds[2]))
    torch.set_num_threads(1)


def scaling(data, device):
    def cost(rows=20_000, features=100, classes=10):
        """Seconds, and the bytes of the state plus the most that NumPy held."""
        rng, clock = np.random.default_rng(0), Clock()
        centres = rng.normal(size=(classes, features))
        model = ContinualClassifier((100,), device=device, seed=0)
        tracemalloc.start()
        for _ in range(rows // 1000):
            y = rng.integers(classes, size=1000)
            X = centres[y] + 3 * rng.normal(size=(1000, features))
            with clock:
                model.learn_many(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        model.flush()
        return np.array([clock.seconds, model._raw_memory_usage, peak])

    base = np.minimum(cost(), cost())
    for name, size in {"rows": 200_000, "features": 1000, "classes": 100}.items():
        seconds, state, peak = cost(**{name: size}) / base
        show(f"time at ten times the {name}", seconds, f"state {state:.2f}; buffers {peak:.2f}")


if __name__ == "__main__":
    sections = {
        f.__name__: f
        for f in (passes, bfloat16, steps, frames, rows, bulk, devices, compiling, threads, scaling)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for section in arguments.sections or sections:
        sections[section](arguments.data, arguments.device)
