"""What the server answers and learns, and what it refuses."""

import ast
import asyncio
import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import pytest
from commands import learn
from helpers import blobs, fingerprint, small
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from serving import LABELS, ROWS, Server, labels, saved

import streamvcl
from streamvcl import Background, ContinualRegressor
from streamvcl._estimators import either
from streamvcl._server import bodies

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
ROW, AMOUNTS = ROWS[3], [3.0 * i for i in range(120)]


@pytest.fixture
def server(in_an_empty_folder):
    saved()
    return Server()


def test_a_classifier_answers_as_the_model_does():
    model, server = saved(), Server()
    expected = {"prediction": model.predict_one(ROW), "probabilities": model.predict_proba_one(ROW)}
    assert server("/predict", {"features": ROW}).body == expected
    many = server("/predict?uncertainty=true", [{"features": x, "id": "a"} for x in ROWS[:5]]).body
    total, _, epistemic = model.predict_uncertainty(ROWS[:5])
    assert [[*each["probabilities"].values()] for each in many] == model.predict_proba(
        ROWS[:5]
    ).tolist()
    assert [(e["uncertainty"], e["epistemic"]) for e in many] == [
        *zip(total, epistemic, strict=True)
    ]
    assert {each["id"] for each in many} == {"a"}
    assert server("/predict", []).body == []


def test_a_regressor_answers_with_an_interval():
    model, server = saved(ContinualRegressor, AMOUNTS), Server()
    expected = [model.predict_one(ROW), *model.predict_interval(ROW)]
    one = server("/predict", {"features": ROW}).body
    assert [one[name] for name in ("prediction", "lower", "upper")] == expected
    assert server("/predict", [{"features": ROW}]).body == [pytest.approx(one)]


@pytest.mark.parametrize("estimator", [streamvcl.ContinualClassifier, ContinualRegressor])
def test_a_model_that_has_learned_nothing_can_start_there(estimator):
    small(estimator).save("m")
    server = Server()
    answer = server("/predict?uncertainty=true", {"features": ROW, "id": 1}).body
    assert (answer["prediction"] or None, answer.get("upper")) == (None, None)
    receipt = server("/learn", {"id": 1, "target": 2}).body
    assert receipt == {"learned": 1, "ignored": 0, "new_columns": ["city", "amount"]} | (
        {} if estimator is ContinualRegressor else {"new_classes": ["2"]}
    )
    assert server("/status").body["answers_scored"] == 0


def test_labels_by_id_and_with_features_make_the_model_that_the_rows_do():
    model, server = saved(), Server()
    server("/predict", [{"features": x, "id": i} for i, x in enumerate(ROWS[:30])])
    server("/learn", [{"id": str(i), "target": LABELS[i]} for i in range(29)])
    server("/learn", {"id": 29, "target": LABELS[29]})
    server("/learn", [{"features": ROWS[i], "target": LABELS[i]} for i in range(30, 40)])
    model.learn_many(ROWS[:40], LABELS[:40])
    assert fingerprint(server.model) == fingerprint(model)


def test_a_second_label_for_an_id_is_ignored(server):
    assert server("/learn", labels(0, 3) + labels(2, 3)).body == {"learned": 3, "ignored": 1}
    server("/predict", {"features": ROW, "id": 1})
    assert server("/learn", {"id": 1, "target": "no"}).body == {"learned": 0, "ignored": 1}
    assert server.rows_seen == 123


def test_a_label_for_an_unknown_id_refuses_its_whole_list(server):
    reply = server("/learn", [*labels(0, 2), {"id": "lost", "target": "no"}])
    assert (reply.status, "'lost'" in reply.body["detail"]) == (404, True)
    assert server("/learn", labels(0, 2)).body["learned"] == 2


def test_answers_are_scored_as_they_were_given(server):
    asked = server("/predict", [{"features": x, "id": i} for i, x in enumerate(ROWS[:20])]).body
    truths = ["Yes"] * 15 + ["no"] * 4 + ["new"]
    server("/learn", labels(50, 100))
    for _ in range(2):
        server("/learn", [{"id": i, "target": y} for i, y in enumerate(truths)])
    pairs = [*zip(asked, map(str.lower, truths), strict=True)]
    status = server.restarted()("/status").body
    assert status["answers_scored"] == 20
    assert status["answers_accuracy"] == np.mean([a["prediction"] == y for a, y in pairs])
    losses = [-math.log(a["probabilities"].get(y, 1e-15)) for a, y in pairs]
    assert status["answers_log_loss"] == pytest.approx(np.mean(losses))


def test_a_regressors_answers_are_scored_and_exposed():
    saved(ContinualRegressor, AMOUNTS)
    model, server = ContinualRegressor.load("m"), Server()
    answer = server("/predict", [{"features": ROW, "id": i} for i in range(2)]).body[0]
    targets = answer["prediction"], answer["upper"] + 1
    assert dataclasses.asdict(model.status).items() <= server("/status").body.items()
    server("/learn", [{"id": i, "target": str(y)} for i, y in enumerate(targets)])
    lines = server("/metrics").body.splitlines()
    metrics = {name: float(n) for name, n in (x.split() for x in lines if x[0] != "#")}
    assert metrics["streamvcl_answers_rmse"] == pytest.approx(np.ptp(targets) / 2**0.5)
    assert metrics["streamvcl_answers_coverage"] == 0.5
    assert (metrics["streamvcl_rows_seen_total"], metrics["streamvcl_labels_unsaved"]) == (122, 2)
    assert "# TYPE streamvcl_rows_seen_total counter" in lines


@pytest.mark.parametrize("path", ["/predict", "/learn"])
@pytest.mark.parametrize(
    ("features", "column"),
    [
        (ROW | {"amount": "lots"}, "amount"),
        (ROW | {"amount": 1e39}, "amount"),
        (ROW | {"city": ["Oslo"] * 1000}, "city"),
        (ROW | {"CITY": "Oslo"}, "city"),
        ({"city": "Oslo", "amont": 3}, "amont"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_a_bad_row_is_refused_by_its_column_and_changes_nothing(server, path, features, column):
    before, target = fingerprint(server.model), {"target": "new"} if path == "/learn" else {}
    good, bad = ({"id": i, "features": x} | target for i, x in enumerate([ROW, features]))
    for body in bad, [good, bad]:
        status, problem, _ = server(path, body)
        assert (status, problem["column"]) == (422, column)
        assert column in problem["detail"][:1100]
    assert fingerprint(server.model) == before
    assert server("/learn", {"id": 0, "target": "no"}).status == 404


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"{", "not JSON"),
        (b'{"features": {"city": "\\ud800"}, "target": 1}', "not JSON"),
        (b"[" * 5000, "not JSON"),
        ({"target": "no"}, '"features"'),
        ({"features": ROW}, '"target"'),
        ({"features": ROW, "target": math.nan}, '"target"'),
        ({"features": ROW, "target": " "}, "is missing"),
        ({"features": ROW, "target": True}, "unlike"),
        ({"features": ROW, "target": 1e300}, "the target 1e+300"),
        ({"features": ROW, "target": 0.37}, "unlike"),
        ({"features": ROW, "target": "no", "id": 1.5}, '"id"'),
        ([*labels(0, 1), ROW | {"target": "no"}], "item 1: columns belong"),
    ],
    ids=range(12),
)
def test_a_bad_body_is_refused_with_its_cause(server, body, named):
    status, problem, _ = server("/learn", body)
    assert (status, named in problem["detail"], server.rows_seen) == (422, True, 120)


def test_spellings_are_matched_and_the_target_never_becomes_a_feature():
    model, server = saved(y=["0", "1"] * 60), Server()
    row = {" City": "Oslo", "AMOUNT": 3, "Y": 1, "order": "A1"}
    for target in (1, True, "1.0", " 1"):
        assert server("/learn", {"features": row, "target": target}).body["learned"] == 1
        model.learn_one({"city": "Oslo", "amount": 3}, "1")
    assert fingerprint(server.model) == fingerprint(model)


def test_a_new_column_is_named_and_a_numbered_one_is_no_misspelling(server):
    row = ROW | {"shop 12": 1}
    assert server("/predict", {"features": row}).body["unknown_columns"] == ["shop 12"]
    for name in ("shop 12", "shop 13"):
        receipt = server("/learn", {"features": ROW | {name: 1}, "target": "no"}).body
        assert receipt["new_columns"] == [name]
    assert "unknown_columns" not in server("/predict", {"features": row}).body


def test_a_new_column_is_one_in_any_case_and_blocks_no_waiting_id(server):
    server("/predict", {"features": ROW | {"channel": "web"}, "id": 1})
    two = [{"features": ROW | {name: "a"}, "target": "no"} for name in ("channels", "Channels")]
    assert server("/learn", two).body["new_columns"] == ["channels"]
    assert server("/learn", {"id": 1, "target": "no"}).body["learned"] == 1


@pytest.mark.parametrize(
    ("cells", "good", "meant", "bad"),
    [
        (["1,5 €", "2,25 €"], ["1.234,5 €", 0.5], [1234.5, 0.5], "1.5"),
        (["1", "2"], [1, 3], ["1", 3], "yes"),
    ],
)
def test_targets_are_read_as_those_of_the_models_files(cells, good, meant, bad):
    learn("amount;y\n" + "".join(f"{i};{y}\n" for i, y in enumerate(cells * 2)), "--missing=-999")
    model, server, row = either.load("m"), Server(), {"amount": 2}
    for target in (-999, "-999", "NaT", bad):
        status, problem, _ = server("/learn", {"features": row, "target": target})
        assert (status, problem["column"]) == (422, "target")
    reply = server("/learn", [{"features": row, "target": y} for y in good])
    assert reply.status == 200, reply.body
    model.learn_many([row] * 2, meant)
    assert fingerprint(server.model) == fingerprint(model)


@pytest.mark.parametrize("kind", [ValueError, RuntimeError])
def test_a_failed_update_is_not_blamed_on_the_next_label(server, kind):
    server.service.model._worker._failure = kind("in an update")
    assert (server("/learn", labels(0, 1)).status, server.rows_seen) == (200, 121)


def test_open_requests_are_bounded_and_refused_when_the_server_stops(monkeypatch):
    monkeypatch.setattr("streamvcl._server.app.MOST_REQUESTS", 1)
    saved()
    server = Server()

    async def both():
        async with server.service._writing:
            first = asyncio.create_task(server.request("/learn", labels(0, 1)))
            await asyncio.sleep(0)
            second = await server.request("/predict", [])
            first.cancel()
            return (await first).status, second.status

    assert (asyncio.run(both()), server.rows_seen) == ((503, 503), 120)


def test_the_columns_of_an_array_are_named_by_their_numbers():
    model, (X, y) = small(), blobs(50)
    model.learn_many(X, y)
    model.save("m")
    answer = Server()("/predict", {"features": dict(enumerate(X[0]))}).body
    assert [*answer["probabilities"].values()] == pytest.approx(model.predict_proba(X[:1])[0])
    assert answer["prediction"] == model.predict_many(X[:1])[0]


def test_a_large_body_is_refused_before_it_is_read(server):
    parts = (b" " * (bodies.MOST_BYTES // 2 + 1),) * 5
    assert (server("/learn", parts).status, len(server.unread)) == (413, 3)
    assert (server("/learn", parts, content_length="9999999").status, len(server.unread)) == (
        413,
        5,
    )
    assert server("/predict", [{"features": {}}] * (bodies.MOST_ROWS + 1)).status == 413


def test_a_full_queue_refuses_labels_and_still_answers(server, monkeypatch):
    monkeypatch.setattr(Background, "is_full", True)
    status, _, headers = server("/learn", labels(0, 1))
    assert (status, headers["retry-after"], server.rows_seen) == (503, "1", 120)
    assert server("/predict", {"features": ROW}).status == 200


CELLS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
FEATURES = st.fixed_dictionaries(
    {"city": CELLS}, optional={"amount": CELLS, "": CELLS | st.just([])}
)
ITEMS = st.fixed_dictionaries({"features": FEATURES, "target": CELLS}, optional={"id": CELLS})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("arguments", [(), (ContinualRegressor, AMOUNTS)], ids=["class", "number"])
def test_any_body_is_taken_or_refused_whole(arguments):
    saved(*arguments)
    server = Server()

    @settings(max_examples=100, suppress_health_check=[*HealthCheck])
    @given(ITEMS | st.lists(ITEMS, max_size=2))
    def check(body):
        items, before = body if isinstance(body, list) else [body], server.rows_seen
        asked = [{k: v for k, v in item.items() if k != "target"} for item in items]
        replies = server("/predict?uncertainty=true", asked), server("/learn", body)
        assert {each.status for each in replies} <= {200, 422}
        json.dumps(replies, allow_nan=False)
        assert server.rows_seen - before == replies[1].body.get("learned", 0)

    check()
    seen = server.rows_seen
    assert server.restarted().rows_seen == seen > 120


def test_the_spec_has_the_routes_and_the_models_columns(server):
    paths = server("/openapi.json").body["paths"]
    assert [*paths] == ["/predict", "/learn", "/status", "/metrics"]
    content = paths["/learn"]["post"]["requestBody"]["content"]["application/json"]
    features = content["schema"]["anyOf"][0]["properties"]["features"]
    assert {*features["properties"]} == {"city", "amount"}
    assert server("/learn", content["example"]).status == 422
    assert {*content["example"]["features"]} == {"city", "amount"}
    assert server("/docs").status == 200


def test_it_uses_public_names_alone():
    for path in Path(bodies.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("streamvcl"):
                are_public = {each.name for each in node.names} <= {*streamvcl.__all__}
                assert node.module.startswith("streamvcl._server") or are_public
            if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
                assert node.attr.endswith("__") or ast.unparse(node.value) == "self"
