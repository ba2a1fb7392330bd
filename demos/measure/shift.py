"""How many columns `streamvcl score` calls shifted, in files that are like the learned rows or not.

python demos/measure/shift.py DATA
"""

import csv
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from streamvcl._cli.app import app

SIZES, FILES, SPOILT = (100, 1000), 5, 0.3


def run(command, rows):
    rows.to_parquet("rows.parquet")
    result = CliRunner().invoke(app, f"{command} rows.parquet --model model")
    assert result.exit_code == 0, result.output
    return result.stdout


def shifted(rows):
    return np.array(re.search(r"Shifted: (\d+) of (\d+)", run("score", rows)).groups(), int)


def learn(rows):
    Path("model").unlink(missing_ok=True)
    task = "regression" if rows["target"].dtype.kind == "f" else "classification"
    run(f"learn --target target --{task}", rows)


def changed(column):
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float) + 2 * column.std()
    return "new " + column.astype(str)


def files(data, rng):
    """The kind of each file, and its rows. A model has been learned for them."""
    for path in sorted(data.glob("scorecard/*.parquet")):
        table = pd.read_parquet(path).sample(frac=1, random_state=rng)
        learn(table[: (cut := min(6000, len(table) // 2))])
        rest = table[cut:].drop(columns="target").select_dtypes(exclude="datetime")
        for size in SIZES * FILES:
            yield "tables: as they are", table[cut:].sample(size, random_state=rng)
        if rest.shape[1] == table.shape[1] - 1:
            for size in SIZES:
                rows = rest.sample(size, random_state=rng)
                some, others = rows[: int(SPOILT * size)], rows[int(SPOILT * size) :]
                yield (
                    "tables: 30% changed",
                    pd.concat([some.apply(changed), others.astype(some.apply(changed).dtypes)]),
                )
                yield (
                    "tables: 30% missing",
                    rows.mask(np.tile(np.arange(size)[:, None] < SPOILT * size, rest.shape[1])),
                )

    names = ["target", "text"]
    sms = pd.read_csv(data / "text/sms_spam.tsv.gz", sep="\t", names=names, quoting=csv.QUOTE_NONE)
    bank = pd.read_csv(data / "text/banking77_train.csv.gz").rename(columns={"category": "target"})
    for own, other in (sms, bank), (bank, sms):
        own = own.sample(frac=1, random_state=rng)
        for cut in (300, 3000):
            learn(own[:cut])
            for size in SIZES * FILES:
                rows = own[cut:].sample(size, random_state=rng)
                yield "texts: as they are", rows
                foreign = other.sample(int(SPOILT * size), random_state=rng)
                yield "texts: 30% from another corpus", pd.concat([foreign, rows[len(foreign) :]])


if __name__ == "__main__":
    data, counts = Path(sys.argv[1]).resolve(), defaultdict(int)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for kind, rows in files(data, np.random.default_rng(0)):
            counts[kind, len(rows)] += shifted(rows)
    for (kind, size), (some, of) in sorted(counts.items()):
        print(f"{kind}, {size} rows: {some} of {of} columns")
