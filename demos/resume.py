"""Stop in the middle of a chunk, load the checkpoint, and go on as if nothing had happened.

python demos/resume.py
"""

import tempfile
from pathlib import Path

from _output import save
from matplotlib.figure import Figure

import streams
from streamvcl import ContinualClassifier, evaluate

EVERY = 50


def main(stop=700):
    rows = list(streams.PermutedDigits(n_tasks=1).take(2 * stop))
    running = ContinualClassifier(seed=0)
    before = evaluate(running, rows[:stop], every=EVERY)
    with tempfile.TemporaryDirectory() as folder:
        running.save(path := Path(folder, "model.safetensors"))
        resumed = ContinualClassifier.load(path)

    figure = Figure(figsize=(7, 3.8), layout="constrained")
    panel = figure.subplots()
    panel.plot(before.rows, before.recent_accuracy, color="C0")
    for name, model, style in [
        ("never stopped", running, "C0-"),
        ("loaded from the checkpoint", resumed, "C1o"),
        ("started again", ContinualClassifier(seed=0), "C2--"),
    ]:
        after = evaluate(model, rows[stop:], every=EVERY)
        panel.plot([stop + row for row in after.rows], after.recent_accuracy, style, label=name)
    is_same = all(running.predict_proba_one(x) == resumed.predict_proba_one(x) for x, _ in rows)
    print("The resumed model's probabilities are identical:", is_same)

    panel.axvline(stop, color="0.7")
    panel.set(xlabel="rows seen", ylabel=f"accuracy on the last {EVERY} rows")
    panel.set_title(f"Digits: a restart after {stop} rows")
    panel.legend()
    save(figure, "resume.png")


if __name__ == "__main__":
    main()
