"""A sweep of eight trials on two Ray workers, Ray's start included, over the same sweep in series.

python demos/measure/workers.py DATA
"""

import sys
import time
from pathlib import Path

import streams
from streamvcl import ContinualClassifier, methods, sweep

ROUNDS = 3


def main(data):
    def stream():
        return streams.StreamingPermutedMNISTHard(data=data, n_tasks=2, validation=True)

    validation = {
        f"task {i}": (X[:1000], y[:1000]) for i, (X, y) in enumerate(stream().iter_test_sets())
    }
    models = {
        f"tau {tau}": ContinualClassifier((100, 100), methods.KronTDVCL(tau=tau))
        for tau in (0.01, 0.03, 0.1, 0.3)
    }
    for _ in range(ROUNDS):
        seconds, scores = {}, {}
        for workers in (1, 2):
            started = time.perf_counter()
            scores[workers] = sweep(
                models, lambda: stream().iter_batches(1000), validation, seeds=2, workers=workers
            ).scores
            seconds[workers] = time.perf_counter() - started
        note = f"serial: {seconds[1]:.0f} s; equal scores: {scores[1] == scores[2]}"
        print(f"two workers over serial: {seconds[2] / seconds[1]:.2f} ({note})", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
