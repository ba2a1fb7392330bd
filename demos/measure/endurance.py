"""Time per row, resident memory and checkpoint size over a million single rows. Linux only.

python demos/measure/endurance.py
"""

import itertools
import resource
import tempfile
import time
from pathlib import Path

import torch
from river.datasets import synth

from streamvcl import ContinualClassifier

STAGES, ROWS = 10, 100_000


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main(path):
    model = ContinualClassifier(seed=0)
    rows, first = iter(synth.Agrawal(2, seed=0)), None
    print("     rows  accuracy  time over the first stage's  memory (MB)  checkpoint (kB)")
    for stage in range(1, STAGES + 1):
        hits, started = 0, time.process_time()
        for x, y in itertools.islice(rows, ROWS):
            hits += model.predict_one(x) == y
            model.learn_one(x, y)
        seconds = time.process_time() - started
        first = first or seconds
        model.save(path)
        print(
            f"{stage * ROWS:9,}{hits / ROWS:10.3f}{seconds / first:29.2f}"
            f"{resident_megabytes():13.0f}{path.stat().st_size / 1e3:17.0f}",
            flush=True,
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "model.safetensors"))
