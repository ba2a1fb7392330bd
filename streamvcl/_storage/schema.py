"""The file format: each kind of record, and the names that its fields are stored under.

The strings on the left are the format. To change one needs a migration; to rename a class or an
attribute needs only an edit on the right.
"""

from typing import Any, NamedTuple

from streamvcl import methods, parts
from streamvcl._coordinates.amounts import Amounts
from streamvcl._coordinates.coordinates import Coordinates
from streamvcl._coordinates.inputs import Inputs
from streamvcl._coordinates.tally import Tally
from streamvcl._data.backbone import Backbone
from streamvcl._data.columns import Columns
from streamvcl._data.encoding import Encoding
from streamvcl._data.heads import Heads
from streamvcl._data.labels import Labels
from streamvcl._data.numbers import Numbers
from streamvcl._networks.gaussian import Gaussian
from streamvcl._networks.likelihoods import Categorical
from streamvcl._networks.modules.examination import Findings
from streamvcl._networks.noise import Noise
from streamvcl._networks.one_hot import OneHot
from streamvcl._networks.units import Units
from streamvcl._online.alarm import Alarm, Moments
from streamvcl._online.choice import Choice
from streamvcl._online.class_layer import ClassMix
from streamvcl._online.concepts import Concepts, Retired, Trial
from streamvcl._online.layer import Filters
from streamvcl._online.number_layer import NumberMix, Tracker
from streamvcl._online.short_term import ShortTerm
from streamvcl._online.state import History, State
from streamvcl._posteriors.curvature import Basis, Diagonal, KroneckerFactors
from streamvcl._posteriors.posterior import Eigenbasis, Posterior
from streamvcl._posteriors.sums import Sums
from streamvcl._shared.config import Config
from streamvcl._shared.layout import Block, InputSummary
from streamvcl._shared.matrices import Sparse
from streamvcl._shared.ridge import Ridge
from streamvcl._shared.rows import Rows
from streamvcl._training.exact import ExactSnapshot
from streamvcl._training.exact_targets import ClassSums, NumberSums, Regression
from streamvcl._training.parts.penalties import NoPenalty
from streamvcl._training.parts.rehearsal import NoReplay
from streamvcl._training.parts.step_rules import StepRule
from streamvcl._training.replay import RecentChunks, ReplayBuffer
from streamvcl._training.snapshot import Snapshot
from streamvcl._training.solvers import PaperSolver, Solver


class Record(NamedTuple):
    build: Any  # the class; it takes each attribute as a keyword
    attributes: dict[str, str]  # by the name that each is stored under
    given: tuple[str, ...] = ()  # code rather than data, which whoever opens the file supplies


def _public(kind: type[Config]) -> Record:
    """Its fields are public keywords, which are never renamed."""
    return Record(kind, {name: name for name in kind.model_fields})


RECORDS = {
    # What users set.
    "solver": _public(Solver),
    "paper-solver": _public(PaperSolver),
    "recent-chunks": _public(RecentChunks),
    **{name: _public(method) for name, method in methods._BY_NAME.items()},
    # The method's parts.
    **{f"parts.{name}": _public(getattr(parts, name)) for name in parts.__all__},
    "no-penalty": _public(NoPenalty),
    "no-replay": _public(NoReplay),
    "adam-step": _public(StepRule),
    # The meaning of the rows.
    "encoding": Record(
        Encoding,
        {
            "columns": "columns",
            "targets": "targets",
            "has_rows": "has_rows",
            "backbone": "backbone",
        },
        given=("module",),
    ),
    "backbone": Record(Backbone, {"digest": "digest", "columns": "columns"}, given=("frozen",)),
    "columns": Record(
        Columns,
        {"features": "names", "row_shape": "row_shape", "readings": "readings", "dtype": "dtype"},
    ),
    "labels": Record(
        Labels, {"classes": "classes", "heads": "heads", "spare": "spare", "hidden": "hidden"}
    ),
    "numbers": Record(Numbers, {"heads": "heads"}),
    "heads": Record(Heads, {"declared": "declared", "outputs": "outputs"}),
    "rows": Record(Rows, {"x": "x", "y": "y", "w": "w", "numbers": "numbers"}),
    "sparse": Record(
        Sparse, {"starts": "starts", "columns": "columns", "values": "values", "width": "width"}
    ),
    "findings": Record(
        Findings,
        {
            "row_shape": "row_shape",
            "outputs": "outputs",
            "hidden": "hidden",
            "layers": "layers",
            "irregular": "irregular",
            "dtype": "dtype",
            "ending": "ending",
            "is_binary": "is_binary",
            "is_pretrained": "is_pretrained",
            "has_own_classes": "has_own_classes",
            "fan_ins": "fan_ins",
            "minds_scale": "minds_scale",
            "gathering": "gathering",
            "changing": "changing",
            "trainable": "trainable",
        },
    ),
    # The network's inputs.
    "coordinates": Record(
        Coordinates,
        {
            "inputs": "inputs",
            "features": "features",
            "zeros": "zeros",
            "summary": "summary",
            "rows": "rows",
            "amounts": "amounts",
            "tally": "tally",
        },
    ),
    "inputs": Record(
        Inputs, {"slots": "slots", "shapes": "shapes", "centres": "centres", "scales": "scales"}
    ),
    "input-summary": Record(
        InputSummary,
        {
            "width": "width",
            "squared_norm": "squared_norm",
            "is_sparse": "is_sparse",
            "is_wide": "is_wide",
        },
    ),
    "amounts": Record(
        Amounts,
        {"slots": "slots", "ages": "ages", "values": "values", "shared_scale": "shared_scale"},
    ),
    "tally": Record(Tally, {"slots": "slots", "levels": "levels", "counts": "counts"}),
    # The stream so far.
    "progress": Record(
        State,
        {
            "known": "snapshot",
            "short_term": "short_term",
            "concepts": "concepts",
            "examined": "examined",
            "failures": "failures",
            "weight": "weight",
            "history": "history",
        },
    ),
    "history": Record(
        History,
        {
            "rows": "rows",
            "updates": "updates",
            "concept_changes": "concept_changes",
            "failed_updates": "failed_updates",
            "tests": "tests",
        },
    ),
    "short-term": Record(
        ShortTerm, {"mix": "mix", "delay": "delay", "voters": "voters", "filters": "filters"}
    ),
    "class-mix": Record(ClassMix, {"choice": "choice"}),
    "number-mix": Record(
        NumberMix,
        {
            "tracker": "tracker",
            "noise": "noise",
            "scale": "scale",
            "ridge": "ridge",
            "squares": "squares",
        },
    ),
    "tracker": Record(
        Tracker,
        {
            "weights": "weights",
            "covariance": "covariance",
            "sizes": "sizes",
            "followed": "followed",
            "widening": "widening",
            "retraction": "retraction",
        },
    ),
    "choice": Record(Choice, {"weights": "weights", "precision": "precision"}),
    "filters": Record(
        Filters,
        {"rows": "rows", "moments": "moments", "weights": "weights", "covariances": "covariances"},
    ),
    "concepts": Record(
        Concepts, {"alarm": "alarm", "labels": "labels", "trial": "trial", "shelf": "shelf"}
    ),
    "alarm": Record(
        Alarm, {"usual": "usual", "level": "level", "was_wrong": "was_wrong", "rising": "rising"}
    ),
    "moments": Record(
        Moments,
        {
            "rows": "rows",
            "errors": "errors",
            "features": "features",
            "repeats": "repeats",
            "least": "least",
        },
    ),
    "trial": Record(
        Trial,
        {
            "before": "before",
            "newest": "newest",
            "contradicted": "contradicted",
            "challenger": "challenger",
            "leading": "leading",
            "lead": "lead",
            "traits": "traits",
        },
    ),
    "retired": Record(
        Retired,
        {"snapshot": "snapshot", "usual": "usual", "since": "since", "fit": "fit", "lead": "lead"},
    ),
    # What was learned.
    "knowledge": Record(
        Snapshot,
        {
            "likelihood": "likelihood",
            "window": "window",
            "frame": "eigenbasis",
            "coordinates": "coordinates",
            "memory": "buffer",
            "refined": "refined",
            "chunk_weights": "chunk_weights",
            "updates": "updates",
            "rows": "rows",
            "rows_since_frame": "rows_since_eigenbasis",
            "seen": "seen",
            "buffers": "buffers",
        },
        given=("predictor",),
    ),
    "exact-knowledge": Record(
        ExactSnapshot,
        {
            "likelihood": "likelihood",
            "evidence": "evidence",
            "features": "features",
            "updates": "updates",
            "seen": "seen",
        },
        given=("predictor",),
    ),
    "class-sums": Record(ClassSums, {"sums": "sums"}),
    "number-sums": Record(NumberSums, {"heads": "heads"}),
    "regression": Record(
        Regression, {"sums": "sums", "origin": "origin", "features": "f", "y": "y", "w": "w"}
    ),
    "sums": Record(
        Sums,
        {
            "rows": "rows",
            "features": "linear",
            "products": "products",
            "crossed": "crossed",
            "targets": "targets",
            "weight": "weight",
            "squares": "squares",
        },
    ),
    "gaussian": Record(Gaussian, {"units": "units", "noises": "noises"}),
    "units": Record(
        Units,
        {
            "centre": "centre",
            "scale": "scale",
            "noise": "noise",
            "reach": "reach",
            "rows": "rows",
            "excess": "excess",
            "sample": "sample",
            "extremes": "extremes",
            "outliers": "outliers",
            "mean": "mean",
        },
    ),
    "noise": Record(
        Noise, {"ridge": "ridge", "latest": "latest", "usual": "usual", "kept": "kept"}
    ),
    "ridge": Record(Ridge, {"products": "products", "crossed": "crossed"}),
    "one-hot": Record(OneHot, {"classes": "outputs"}),
    "categorical": Record(
        Categorical, {"classes": "outputs", "heads": "heads", "absent": "absent", "rows": "rows"}
    ),
    "memory": Record(
        ReplayBuffer, {"rows": "rows", "groups": "groups", "keys": "keys", "totals": "totals"}
    ),
    "posterior": Record(Posterior, {"mean": "mean", "evidence": "curvature"}),
    "diagonal": Record(Diagonal, {"values": "values"}),
    "kronecker": Record(KroneckerFactors, {"outputs": "outputs", "inputs": "inputs"}),
    "frame": Record(Eigenbasis, {"layout": "layout", "bases": "bases"}),
    "basis": Record(Basis, {"outputs": "outputs", "inputs": "inputs"}),
    "block": Record(
        Block,
        {
            "rows": "rows",
            "columns": "columns",
            "fan_in": "fan_in",
            "is_layer": "is_layer",
            "biases": "biases",
            "is_sparse": "is_sparse",
        },
    ),
}
