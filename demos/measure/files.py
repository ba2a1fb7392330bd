"""The commands: on text, on long files, and on broken ones. Linux only.

python demos/measure/files.py DATA [text] [long] [broken] [--release COMMAND]

`long` compares with another release, given the command that starts its `streamvcl`.
"""

import argparse
import csv
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from streamvcl._cli import example
from streamvcl._cli.app import app

OURS = [sys.executable, "-c", "from streamvcl._cli.app import app; app()"]
# Like ours, it learns in one process and predicts in another.
TFIDF_LEARN = """
import pickle, sys, pandas
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
rows = pandas.read_csv(sys.argv[1], keep_default_na=False)
model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=1000))
pickle.dump(model.fit(rows["text"], rows["category"]), open(sys.argv[2], "wb"))
"""
TFIDF_PREDICT = """
import pickle, sys, pandas
rows = pandas.read_csv(sys.argv[1], keep_default_na=False)
model = pickle.load(open(sys.argv[2], "rb"))
pandas.DataFrame({"prediction": model.predict(rows["text"])}).to_csv(sys.argv[3])
"""


def run(*command):
    """Its seconds, and its peak memory in MB."""
    started, threads = time.perf_counter(), {"OMP_NUM_THREADS": "1"}
    process = subprocess.Popen(
        map(str, command), stdout=subprocess.DEVNULL, env=os.environ | threads
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert not status, command
    return np.array([time.perf_counter() - started, usage.ru_maxrss / 1024])


def both(start, folder, learned, asked, target, *flags):
    (model := folder / "model").unlink(missing_ok=True)
    return np.array(
        [
            run(*start, "learn", learned, "--target", target, "--model", model, *flags),
            run(*start, "predict", asked, "--model", model, "--out", folder / "answers.csv"),
        ]
    )


def text(data, folder, release):
    names = ["category", "text"]
    sms = pd.read_csv(data / "text/sms_spam.tsv.gz", sep="\t", names=names, quoting=csv.QUOTE_NONE)
    banking = [pd.read_csv(data / f"text/banking77_{part}.csv.gz") for part in ("train", "test")]
    cut = len(sms) * 4 // 5
    learned, asked, answers = (folder / f"{name}.csv" for name in ("learned", "asked", "answers"))
    for name, (train, test) in {"Banking77": banking, "SMS": (sms[:cut], sms[cut:])}.items():
        train.to_csv(learned, index=False)
        test[["text"]].to_csv(asked, index=False)
        both(OURS, folder, learned, asked, "category")  # which may compile

        def accuracy(test=test):
            return np.mean(pd.read_csv(answers)["prediction"].to_numpy() == test["category"])

        for seed in range(3):
            ours = both(OURS, folder, learned, asked, "category", "--seed", seed)[:, 0].sum()
            our_accuracy = accuracy()
            theirs = run(sys.executable, "-c", TFIDF_LEARN, learned, folder / "pickle")[0]
            theirs += run(sys.executable, "-c", TFIDF_PREDICT, asked, folder / "pickle", answers)[0]
            print(
                f"{name}, seed {seed}: {our_accuracy:.4f} in {ours:.1f} s, and TF-IDF "
                f"{accuracy():.4f} in {theirs:.1f} s: {ours / theirs:.1f} times its time"
            )


def long(data, folder, release):
    for rows in (100, 100_000, 1_000_000, 3_000_000):  # the first run may compile
        path, rng = folder / "orders.csv", random.Random(0)
        with open(path, "w", newline="") as file:
            writer = csv.DictWriter(file, example._order(0, rng))
            writer.writeheader()
            writer.writerows(example._order(number, rng) for number in range(rows))
        arguments = folder, path, path, "returned", "--ignore", "order"
        ours = both(OURS, *arguments)
        print(f"{rows:,} rows: seconds and MB of learn and predict {ours.round(1).tolist()}")
        if release and rows in (100, 1_000_000):
            theirs = both(shlex.split(release), *arguments)
            print(
                f"  the release's {theirs.round(1).tolist()}: {(ours / theirs).round(2).tolist()}"
            )


def broken(data, folder, release):
    """Each table comes in files of 1,000 rows. Every third is also offered in other forms."""
    offered, refused, rng = Counter(), Counter(), np.random.default_rng(0)

    def offer(form, rows, name):
        task = "--regression" if rows["target"].dtype.kind == "f" else "--classification"
        rows.to_parquet(folder / "night.parquet")
        command = "learn", folder / "night.parquet", "--target", "target", "--model", folder / name
        result = CliRunner().invoke(app, [*map(str, command), task])
        offered[form] += 1
        refused[form] += result.exit_code != 0
        if result.exit_code and name == "model":
            CliRunner().invoke(app, [*map(str, command), task, "--force"])

    for path in sorted(data.glob("scorecard/*.parquet")):
        table = pd.read_parquet(path)[:12_000]
        is_number = table["target"].dtype.kind == "f"
        for form, rows in ("as it is", table), ("sorted", table[:6000].sort_values("target")):
            (folder / "model").unlink(missing_ok=True)
            for night, start in enumerate(range(0, len(rows), 1000)):
                part, y = rows[start : start + 1000], rows["target"][start : start + 1000]
                spoilt = {
                    "collapsed": part.assign(
                        target=0.0 if is_number else table["target"].mode()[0]
                    ),
                    "shuffled": part.assign(target=rng.permutation(y)),
                    "spelled anew": part.assign(
                        target=100 * y if is_number else "is " + y.astype(str)
                    ),
                }
                if not is_number:
                    spoilt["one real class"] = part[y == table["target"].mode()[0]]
                for fault, each in spoilt.items() if night % 3 == 2 and rows is table else ():
                    shutil.copy(folder / "model", folder / "copy")
                    offer(fault, each, "copy")
                offer(form if night else "first", part, "model")
    for form, count in offered.items():
        print(f"{form}: {refused[form]} of {count} files refused")


if __name__ == "__main__":
    sections = {f.__name__: f for f in (text, long, broken)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    parser.add_argument("--release")
    arguments = parser.parse_args()
    for section in arguments.sections or sections:
        with tempfile.TemporaryDirectory() as folder:
            sections[section](arguments.data.resolve(), Path(folder), arguments.release)
