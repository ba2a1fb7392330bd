"""`streamvcl serve` as a real process: under load, killed, and fuzzed. Linux only.

python demos/measure/server.py [load] [kills] [fuzz] [--target amount]

`load` needs httpx, and `fuzz` Schemathesis.
"""

import argparse
import http.client
import itertools
import json
import random
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow.csv

PREDICTING, KILLS = 4, 20
DATES_AS_TEXT = pyarrow.csv.ConvertOptions(column_types={"placed": "string"})
COMMAND = [sys.executable, "-c", "from streamvcl._cli.app import app; app()"]
# The same server, saving without rest, so that many kills fall within a save.
SAVING = [
    *COMMAND[:2],
    f"import streamvcl._server.service as s; s.SAVE_EVERY = s.TICK = 0.005; {COMMAND[2]}",
]
NOTHING = """
import fastapi, uvicorn
app = fastapi.FastAPI()

@app.post("/{{call}}")
async def nothing():
    return {{}}

uvicorn.run(app, port={}, log_level="warning", access_log=False)
"""


class Client:
    """One connection, which is kept open."""

    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def __call__(self, path, body=None):
        sent = body and json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        self.connection.request("POST" if body else "GET", path, sent, headers)
        response = self.connection.getresponse()
        return response.status, json.loads(response.read())


class Httpx:
    def __init__(self, port):
        import httpx

        self.client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)

    def __call__(self, path, body):
        response = self.client.post(path, json=body)
        return response.status_code, response.json()


@contextmanager
def served(command=COMMAND):
    arguments = [*command, "serve", "model", "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            found = filter(None, (re.search(r":(\d+) ", line) for line in server.stdout))
            yield server, int(next(found)[1])
        finally:
            server.terminate()
            server.communicate()


@contextmanager
def doing_nothing():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, "-c", NOTHING.format(port)]) as server:
        time.sleep(3)
        try:
            yield server, port
        finally:
            server.terminate()


def megabytes(process):
    return (
        int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
    )


def traffic(server, port, rows, seconds, connect=Client):
    """No connection rests. Each prediction has a new id, and the labels are for those ids."""
    done, answered, errors = threading.Event(), deque(maxlen=100_000), []

    def questions():
        for features, target in itertools.cycle(rows):
            yield "/predict", {"features": features, "id": (key := uuid.uuid4().hex)}
            answered.append({"id": key, "target": target})

    def labels():
        while not done.is_set():
            if answered:
                yield "/learn", answered.popleft()
            else:
                time.sleep(0.001)

    def send(requests):
        client, times = connect(port), []
        for request in itertools.takewhile(lambda _: not done.is_set(), requests):
            started = time.perf_counter()
            status, body = client(*request)
            times.append(time.perf_counter() - started)
            errors.extend([body] * (status != 200))
        return times

    with ThreadPoolExecutor(PREDICTING + 1) as pool:
        threads = [pool.submit(send, questions()) for _ in range(PREDICTING)]
        labelling, memory = pool.submit(send, labels()), []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(round(megabytes(server)))
        done.set()
    times = {"predict": np.concatenate([each.result() for each in threads])}
    times["learn"] = np.array(labelling.result())
    for call, each in times.items():
        median, tail, worst = 1000 * np.quantile(each, [0.5, 0.99, 1])
        print(
            f"  {call}: {len(each) / seconds:,.0f} a second; median {median:.2f} ms, "
            f"99th percentile {tail:.2f}, worst {worst:.0f}"
        )
    print(f"  errors: {len(errors)} {errors[:1]}; resident MB: {memory}")
    return sum(map(len, times.values())) / seconds


def load(rows, seconds):
    for name, connect in (("httpx", Httpx), ("http.client", Client)):
        rates = []
        for start, share in ((doing_nothing, 0.5), (served, 1), (doing_nothing, 0.5)):
            print(f"{name}, {start.__name__}")
            with start() as (server, port):
                rates.append(traffic(server, port, rows, share * seconds, connect))
        print(f"requests a second, over the empty route's: {rates[1] / np.mean(rates[::2]):.2f}")


def kills(rows, seconds):
    """A label whose request was cut off is sent again, under its id."""
    rng, numbers, acknowledged, in_flight, gaps = (
        random.Random(0),
        itertools.count(),
        None,
        None,
        [],
    )
    for command, count in ((COMMAND, KILLS), (SAVING, KILLS), (COMMAND, 1)):
        for _ in range(count):
            with served(command) as (server, port):
                client = Client(port)
                seen = client("/status")[1]["rows_seen"]
                acknowledged = acknowledged or seen
                if in_flight:
                    gaps.append(seen - acknowledged)
                    assert client("/learn", in_flight)[0] == 200
                    acknowledged += 1
                    assert client("/status")[1]["rows_seen"] == acknowledged
                threading.Timer(rng.uniform(0.05, 2), server.kill).start()
                with suppress(OSError, http.client.HTTPException):
                    for number in numbers:
                        features, target = rows[number % len(rows)]
                        in_flight = {"id": number, "features": features, "target": target}
                        acknowledged += client("/learn", in_flight)[0] == 200
    print(f"rows_seen less the acknowledged labels, after each kill: {gaps[:KILLS]}")
    print(f"the same while it saves without rest: {gaps[KILLS:]}")
    print(f"equal once the label in flight is sent again, in the end at {acknowledged:,}")


def fuzz(rows, seconds):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    with served() as (_, port):
        spec = f"http://127.0.0.1:{port}/openapi.json"
        subprocess.run(["schemathesis", "run", spec, "--checks", checks, "--max-examples", "1000"])


def main():
    parts = {each.__name__: each for each in (load, kills, fuzz)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--target", default="returned", help="amount makes a regressor")
    parser.add_argument("--seconds", type=float, default=60, help="of the load")
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            learn = f"learn orders.csv --target {arguments.target} --ignore order --model model"
            for command in ("example", learn):
                subprocess.run([*COMMAND, *command.split()], check=True, capture_output=True)
            table = pyarrow.csv.read_csv("orders.csv", convert_options=DATES_AS_TEXT)
            rows = [(row, row.pop(arguments.target)) for row in table.drop("order").to_pylist()]
            parts[part](rows, arguments.seconds)


if __name__ == "__main__":
    main()
