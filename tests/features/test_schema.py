"""What a model says of how it reads rows, and of a value that it refuses."""

import dataclasses
import pickle

import numpy as np
import pytest
import torch
from helpers import small

from streamvcl import Background, ContinualRegressor, Schema
from streamvcl._shared.errors import InputError, Remedy

ROW = {"age": 41, "city": "Oslo", "note": None, "when": "2025-03-01", "zip": 98101}


def test_the_schema_has_each_column_that_has_had_a_value():
    model = small(ContinualRegressor, categorical=["zip"])
    before = model.schema
    model.learn_one(ROW, 1.0)
    kinds = {"age": "number", "city": "category", "when": "time", "zip": "category"}
    assert (before, model.schema) == (Schema({}, "number"), Schema(kinds, "number"))
    assert Background(model).schema == pickle.loads(pickle.dumps(model.schema))


def test_a_schema_cannot_change_the_model():
    model = small()
    model.learn_one({"age": 41}, "yes")
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.schema.target = "number"
    model.schema.columns.clear()
    assert model.schema == Schema({"age": "number"}, "class")


def test_behind_a_backbone_it_has_the_users_columns_and_not_the_features():
    named, unnamed = (small(backbone=torch.nn.Linear(2, 5)) for _ in range(2))
    named.learn_one({"a": 1.0, "b": 2.0}, 0)
    unnamed.learn_many(np.ones((1, 2)), [0])
    assert (named.schema.columns, unnamed.schema.columns) == ({"a": "number", "b": "number"}, {})


def test_a_refusal_has_its_column_value_and_remedies_also_in_another_process():
    model = small()
    model.learn_many([ROW] * 100, ["yes"] * 100)
    with pytest.raises(InputError) as caught:
        model.learn_one({"age": "old"}, "yes")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.column, error.value, error.remedies[0]) == ("age", "old", Remedy.MISSING)
    problem = "feature 'age' is 'old', but that column holds numbers. "
    assert str(error).startswith(problem + "Pass None")


def test_a_frozen_reader_is_left_alone_by_later_rows():
    model = small()
    model.learn_one({"age": 41}, "yes", task="first")
    frozen = model._reader.frozen()
    model.learn_one(ROW | {"late": "word"}, "no", task="second")
    assert (frozen.schema.columns, frozen.targets.classes) == ({"age": "number"}, ["yes"])
    assert [*frozen.targets.heads.tasks] == ["first"]
    assert frozen.to_predict(frozen.read_row(ROW)).tolist() == [[41]]
