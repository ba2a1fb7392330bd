"""A model in service: pauses under `Background`, and damaged checkpoints. Linux only.

python demos/measure/serving.py DATA [pauses] [minute] [flips]
"""

import argparse
import itertools
import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch
from endurance import resident_megabytes
from river.datasets import synth

import streams
from streamvcl import Background, ContinualClassifier

THREADS, WARM_UP, ROWS = 3, 2000, 20_000


def agrawal():
    return iter(synth.Agrawal(2, seed=0))


@contextmanager
def predicting(model, rows):
    """The threads never rest. It gives the list of their predictions' times."""
    done, seconds = threading.Event(), []

    def ask():
        for x, _ in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(rows)):
            started = time.perf_counter()
            model.predict_proba_one(x)
            seconds.append(time.perf_counter() - started)

    with ThreadPoolExecutor(THREADS) as pool:
        threads = [pool.submit(ask) for _ in range(THREADS)]
        try:
            yield seconds
        finally:
            done.set()
    for thread in threads:
        thread.result()


def learning_times(model, rows, gap):
    seconds = []
    for x, y in rows:
        started = time.perf_counter()
        model.learn_one(x, y)
        seconds.append(time.perf_counter() - started)
        time.sleep(gap)
    return np.array(seconds)


def pauses(data, folder):
    """Inline, nothing else runs. The slowest of each 1,000 calls, at the median and at worst."""
    mnist = streams.StreamingPermutedMNISTHard(data=data, n_tasks=1)
    for name, stream in {"Agrawal": agrawal(), "MNIST": mnist}.items():
        rows = [*itertools.islice(stream, WARM_UP + ROWS)]
        for gap in (0.001, 0):
            slowest = []
            for is_served in (False, True):
                model = ContinualClassifier(seed=0)
                learning_times(model, rows[:WARM_UP], 0)
                model.predict_one(rows[0][0])
                with (
                    Background(model) if is_served else nullcontext(model) as learner,
                    predicting(learner, rows[:100]) if is_served else nullcontext() as asked,
                ):
                    seconds = learning_times(learner, rows[WARM_UP:], gap)
                each = 1000 * seconds.reshape(-1, 1000).max(1)
                slowest.append(np.array([np.median(each), each.max()]))
            inline, served = slowest
            print(
                f"{name}, {1000 * gap:g} ms between rows: inline {inline.round(1)} ms, Background "
                f"{served.round(1)} ms, ratios {(served / inline).round(2)}; {len(asked):,} "
                f"predictions, the slowest in {1000 * max(asked):.0f} ms",
                flush=True,
            )


def minute(data, folder):
    rows, model = agrawal(), ContinualClassifier(seed=0)
    questions = [*itertools.islice(rows, WARM_UP)]
    for x, y in questions:
        model.predict_one(x)
        model.learn_one(x, y)
    with Background(model) as served, predicting(served, questions) as asked:
        for tenth in range(1, 7):
            end = time.monotonic() + 10
            while time.monotonic() < end:
                served.learn_one(*next(rows))
            count = len(asked)
            asked.clear()
            print(f"{10 * tenth} s: {resident_megabytes():.0f} MB, {count:,} predictions")
    print(model.status)


def flips(data, folder):
    model, path, rng = ContinualClassifier(seed=0), folder / "model", random.Random(0)
    learning_times(model, itertools.islice(agrawal(), WARM_UP), 0)
    model.save(path)
    whole, refused = path.read_bytes(), 0
    for bit in rng.sample(range(8 * len(whole)), 150):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            ContinualClassifier.load(path)
        except ValueError as error:
            refused += "is damaged" in str(error)
    print(f"{refused} of 150 bit flips are refused as damage")


if __name__ == "__main__":
    sections = {f.__name__: f for f in (pauses, minute, flips)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for section in arguments.sections or sections:
        with tempfile.TemporaryDirectory() as folder:
            sections[section](arguments.data.resolve(), Path(folder))
