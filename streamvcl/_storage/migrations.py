"""From each format's tree to the next one's. They edit plain values, and use no class of ours."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

Node = dict[str, Any]
Arrays = dict[str, np.ndarray]
SCORES = 7  # that the adapter stacks for each class


def _from_format_1(tree: Node, arrays: Arrays) -> tuple[Node, Arrays]:
    """Columns, labels and the likelihood become records, and settings take their public names.

    A field that is left out starts empty, as the filters, the gate and the pool do.
    """
    sections = tree["fields"]
    declared = sections["arguments"]["fields"]["classes"]
    declared = len(declared["items"]) if declared else 0
    del sections["arguments"]["fields"]["device"]

    settings = sections["settings"]["fields"]
    sections["arguments"]["fields"]["categorical"] = settings["categorical"] = None
    settings["network"] = settings.pop("hidden")
    replay, recent_rows = settings["replay"], settings.pop("voters")
    if replay is None or replay["kind"] == "reservoir":
        settings["replay"] = replay["fields"]["rows"] + recent_rows if replay else 0
    sections["settings"] = _node("dict", **settings)

    old = sections["encoding"]["fields"]
    heads = _node("heads", declared=declared, outputs=old["heads"])
    sections |= {"module": old["module"], "findings": None, "is_augmented": False}
    sections["likelihood"] = _node("categorical", classes=declared, heads=None)
    sections["encoding"] = _node(
        "encoding",
        columns=_node("columns", features=old["features"], row_shape=old["row_shape"]),
        targets=_node("labels", classes=old["classes"], heads=heads),
        has_rows=old["has_rows"],
    )

    progress = sections["progress"]["fields"]
    progress["short_term"] = _gated(progress["short_term"]["fields"], arrays)
    watch = progress.pop("watch")["fields"]
    alarm = _node("alarm", level=watch["alarm"], usual=watch["usual"] or _node("moments"))
    progress["concepts"] = _node("concepts", alarm=alarm, labels=watch["labels"])

    if known := progress["known"]:
        fields, of_outputs = known["fields"], None
        fields["seen"], progress["weight"] = round(fields["rows"]), fields["rows"]
        progress["history"] = _node("history", rows=fields["seen"], updates=fields["updates"])
        fields["coordinates"] = _as_given(fields.pop("features"), fields, arrays)
        tasks = [output["items"][0] for output in old["heads"]["items"]][: fields["classes"]]
        if tasks:
            arrays["heads"] = np.array([tasks.index(task) for task in tasks], np.int64)
            of_outputs = {"kind": "tensor", "name": "heads"}
        fields["likelihood"] = _node("categorical", classes=fields.pop("classes"), heads=of_outputs)
    return _node("dict", **sections), arrays


def _gated(old: Node, arrays: Arrays) -> Node:
    """The one set of stacking weights becomes that for the stream's next row."""
    arrays["network alone"] = np.ones(1)
    alone = _node("choice", weights={"kind": "array", "name": "network alone"})
    mix = _node("choice", weights=old["weights"], precision=old["precision"])
    mixes = _node("class-mixes", prompt=mix, late=alone)
    return _node("short-term", mixes=mixes, voters=old["voters"])


def _as_given(features: int, known: Node, arrays: Arrays) -> Node:
    """The network goes on reading the features that it has as they come, with no scale."""
    inputs = {
        "slots": np.arange(features),
        "shapes": np.zeros(features, np.int64),
        "centres": np.zeros(features),
        "scales": np.ones(features),
    }
    arrays |= {f"input {name}": array for name, array in inputs.items()}
    norm = known["frame"]["fields"]["layout"]["items"][0]["fields"]["fan_in"]
    return _node(
        "coordinates",
        inputs=_node("inputs", **{n: {"kind": "array", "name": f"input {n}"} for n in inputs}),
        features=features,
        summary=_node("input-summary", width=features, squared_norm=norm),
        rows=known["seen"],
        amounts=_node("amounts", shared_scale=1.0),
    )


def _from_format_2(tree: Node, arrays: Arrays) -> tuple[Node, Arrays]:
    """The short-term adapter is switched off, and keeps its weights for the stream's next row.

    The estimator is named, and each kind of column gets an encoder of its own. Inputs get a height.
    A regressor's target scalers become heads.
    """
    sections = tree["fields"]
    for name in ("arguments", "settings"):
        sections[name]["fields"] |= {"short_term": False, "delay": 0, "text": None}
    _give_types(tree, arrays)

    short_term = sections["progress"]["fields"]["short_term"]["fields"]
    short_term.pop("gate", None)
    mixes = short_term.pop("mixes")
    old = mixes["fields"]
    if mixes["kind"] == "class-mixes":
        short_term["mix"] = _node("class-mix", choice=old["prompt"])
        weights = old["prompt"]["fields"]["weights"]["name"]  # format 1 had no filters
        arrays[weights] = np.pad(arrays[weights], (0, SCORES - len(arrays[weights])))
    else:
        noise, tracker = old["noises"]["items"][0], old["prompt"]["fields"]
        # The factor on the intervals joins the errors' sizes, by which they are scaled.
        sizes, widening = tracker["sizes"]["name"], tracker.pop("widening")["name"]
        arrays[sizes] = arrays[sizes] * np.exp(arrays[widening][0])
        short_term["mix"] = _node(
            "number-mix", tracker=old["prompt"], noise=noise, scale=old["scale"]
        )

    is_regressor = sections.pop("likelihood")["kind"] == "gaussian"
    sections["estimator"] = "ContinualRegressor" if is_regressor else "ContinualClassifier"
    sections["notes"] = sections.get("notes") or _node("dict")
    for fields in [*_records(tree, "exact-knowledge")]:
        del fields["likelihood"]
    for fields in _records(tree, "moments"):
        if sums := fields.get("features"):  # those over the wrong rows alone are dropped
            arrays[sums["name"]] = arrays[sums["name"]][:2]
    for fields in [*_records(tree, "coordinates")]:
        # Each drops the other's candidates at its next chunk.
        numeric, sketch = fields.pop("amounts"), fields.pop("tally", _node("tally"))
        numeric["fields"]["sketch"] = sketch
        encoders = [numeric, _node("categories", sketch=sketch), _node("times"), _node("texts")]
        fields["by_kind"] = {"kind": "tuple", "items": encoders}
    for fields in _records(tree, "inputs"):
        ones = f"ones like {fields['scales']['name']}"
        arrays[ones] = np.ones(len(arrays[fields["scales"]["name"]]))
        fields["heights"] = fields["upper_scales"] = {"kind": "array", "name": ones}
    for fields in _records(tree, "noise"):
        means = f"zeros like {fields['latest']['name']}"
        arrays[means] = np.zeros(len(arrays[fields["latest"]["name"]]))
        fields["means"] = {"kind": "array", "name": means}
    for fields in [*_records(tree, "gaussian")]:
        pairs = zip(fields.pop("units")["items"], fields.pop("noises")["items"], strict=True)
        fields["heads"] = {"kind": "tuple", "items": [_head(*pair) for pair in pairs]}
    return tree, arrays


def _give_types(tree: Node, arrays: Arrays) -> None:
    """Every column's type is settled. A category goes on joining the spellings of a number."""
    encoding = tree["fields"]["encoding"]["fields"]
    columns = encoding["columns"]["fields"]
    truths = [2**32 + zlib.crc32(word) + 0.5 for word in (b"true", b"false")]
    has_had_words = any(
        np.isin(truths, each).any() for each in arrays.values() if each.dtype == float
    )
    style = "numbers by value" if has_had_words else "numbers and bools by value"
    names, kinds = columns["features"]["items"], columns.get("readings", _items([]))["items"]
    kinds = [each["items"][:2] for each in kinds]
    of_kinds = {1: {"style": style}, 2: {"unit": "clock"}}  # a time column may have had no dates
    readings = [
        [name, _node("reading", kind=kind, **of_kinds.get(kind, {}))] for name, kind in kinds
    ]
    encoding["types"] = _node(
        "column-types",
        declared=_items([_items(each) for each in readings if each[0] not in names]),
        readings=_items([_items(each) for each in readings if each[0] in names]),
        rows=100 * encoding["has_rows"],
    )
    for fields in _records(tree, "columns"):
        fields.pop("readings", None)
    columns["unusual"] = _items([*map(_items, kinds)])
    regulars = []
    if known := next(_records(tree["fields"]["progress"]["fields"]["known"], "coordinates"), None):
        slots, shapes = (arrays[known["inputs"]["fields"][n]["name"]] for n in ("slots", "shapes"))
        is_own, is_a_gap = shapes != 0, np.isin(shapes, (6, 7))  # as in `encoders.inputs`
        regulars = [names[slot] for slot in np.setdiff1d(slots[is_own], slots[is_a_gap])]
    regulars = sorted(name for name in regulars if isinstance(name, str))
    encoding["attendance"] = _node("attendance", regulars=_items(regulars), rows=10 * bool(known))


def _items(items: list[Any]) -> Node:
    return {"kind": "tuple", "items": items}


def _head(units: Node, calibrator: Node) -> Node:
    """It has the identity link. Its targets' range is unknown, so it may give either sign."""
    old = units["fields"]
    same = {name: old[name] for name in ("centre", "scale", "rows", "sample")}
    link = _node("link", low=-1e39, high=1e39, **same)
    dispersion = _node("dispersion", noise=old["noise"] * old["scale"], excess=old["excess"])
    return _node("head", link=link, dispersion=dispersion, calibrator=calibrator)


def _records(node: Any, kind: str) -> Iterator[Node]:
    """The fields of each record of this kind."""
    if isinstance(node, dict):
        if node["kind"] == kind:
            yield node["fields"]
        for child in (*node.get("fields", {}).values(), *node.get("items", ())):
            yield from _records(child, kind)


def _node(kind: str, /, **fields: Any) -> Node:
    return {"kind": kind, "fields": fields}


MIGRATIONS = [_from_format_1, _from_format_2]
FORMAT = len(MIGRATIONS) + 1
