"""The file format: each kind of record, and the names that its fields are stored under.

The quoted names are the format, and to change one needs a migration. To rename a class needs
nothing, and to rename an attribute needs a keyword: `attribute="stored name"`.
"""

from typing import Any, NamedTuple

from streamvcl import methods, parts
from streamvcl._analytic.classes import ClassSums
from streamvcl._analytic.learner import AnalyticSnapshot
from streamvcl._analytic.numbers import NumberSums, Regression
from streamvcl._analytic.sums import Sums
from streamvcl._features.attendance import Attendance
from streamvcl._features.backbone import Backbone
from streamvcl._features.columns import Columns
from streamvcl._features.encoders.categories import CategoryEncoder
from streamvcl._features.encoders.features import FeatureEncoder
from streamvcl._features.encoders.inputs import Inputs
from streamvcl._features.encoders.knots import QuantileSketch
from streamvcl._features.encoders.numeric import NumericEncoder
from streamvcl._features.encoders.sketch import FrequencySketch
from streamvcl._features.encoders.statistics import Levels, TargetStatistics
from streamvcl._features.encoders.text import TextEncoder
from streamvcl._features.encoders.times import TimeEncoder
from streamvcl._features.heads import Heads
from streamvcl._features.inference import ColumnTypes
from streamvcl._features.labels import Former, Labels
from streamvcl._features.numbers import Numbers
from streamvcl._features.reader import Reader
from streamvcl._features.readings import Reading
from streamvcl._features.tally import Tally
from streamvcl._shared.config import Config
from streamvcl._shared.layout import Block, InputSummary
from streamvcl._shared.matrices import Sparse
from streamvcl._shared.ridge import Ridge
from streamvcl._shared.rows import Part, Rows
from streamvcl._stream.adapter.base import AdapterState, Filters
from streamvcl._stream.adapter.classes import ClassStacking, OnlineLogistic
from streamvcl._stream.adapter.numbers import NumberStacking, RecursiveStacking
from streamvcl._stream.drift.concepts import DriftState, PooledModel, WarningPeriod
from streamvcl._stream.drift.detector import DriftDetector, Moments
from streamvcl._stream.extremes import Extremes
from streamvcl._stream.state import History, State
from streamvcl._variational.discriminant import ClassStatistics
from streamvcl._variational.evidence import LearnedPrior
from streamvcl._variational.likelihoods.calibrator import Calibrator
from streamvcl._variational.likelihoods.categorical import Categorical
from streamvcl._variational.likelihoods.dispersion import Dispersion
from streamvcl._variational.likelihoods.head import Head
from streamvcl._variational.likelihoods.link import Link
from streamvcl._variational.likelihoods.quasi import QuasiLikelihood
from streamvcl._variational.likelihoods.temperature import Temperature
from streamvcl._variational.networks.modules.examination import ModuleSpec
from streamvcl._variational.parts.penalties import NoPenalty
from streamvcl._variational.parts.rehearsal import NoReplay
from streamvcl._variational.parts.step_rules import StepRule
from streamvcl._variational.posteriors.curvature import Basis, Diagonal, KroneckerFactors
from streamvcl._variational.posteriors.posterior import Eigenbasis, Posterior
from streamvcl._variational.replay import RecentChunks, ReplayBuffer
from streamvcl._variational.snapshot import VariationalSnapshot
from streamvcl._variational.solvers import PaperSolver, Solver


class Record(NamedTuple):
    build: Any  # the class; it takes each attribute as a keyword
    attributes: dict[str, str]  # by the name that each is stored under
    given: tuple[str, ...] = ()  # code rather than data, which whoever opens the file supplies


def _record(build: Any, same: str = "", /, given: str = "", **renamed: str) -> Record:
    attributes = {name: name for name in same.split()}
    attributes |= {stored: attribute for attribute, stored in renamed.items()}
    return Record(build, attributes, (*given.split(),))


def _public(kind: type[Config]) -> Record:
    """Its fields are public keywords, which are never renamed."""
    return _record(kind, " ".join(kind.model_fields))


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
    # How rows are read.
    "encoding": _record(
        Reader, "columns targets has_rows backbone types attendance", given="module"
    ),
    "backbone": _record(Backbone, "digest columns is_for_texts", given="frozen"),
    "columns": _record(Columns, "row_shape unusual dtype", names="features"),
    "part": _record(Part, "column part"),
    "column-types": _record(ColumnTypes, "declared readings tallies rows"),
    "reading": _record(Reading, "kind style unit pattern missing"),
    "column-tally": _record(
        Tally,
        "values fits units disputes disputed has_fractions is_plain levels placeholders "
        "text_evidence words is_coded",
    ),
    "attendance": _record(Attendance, "regulars rows"),
    "labels": _record(Labels, "classes heads spare hidden"),
    "former-class": _record(Former, "number into"),
    "numbers": _record(Numbers, "heads"),
    "heads": _record(Heads, "declared outputs"),
    "rows": _record(Rows, "x w numbers counted", output="y"),
    "sparse": _record(Sparse, "starts columns values width"),
    "findings": _record(
        ModuleSpec,
        "row_shape outputs hidden layers irregular dtype ending is_binary is_pretrained "
        "has_own_classes fan_ins minds_scale gathering changing trainable",
    ),
    # The encoders.
    "coordinates": _record(FeatureEncoder, "inputs features zeros summary rows by_kind statistics"),
    "inputs": _record(Inputs, "slots shapes centres scales heights upper_scales"),
    "input-summary": _record(InputSummary, "width squared_norm is_sparse is_wide"),
    "amounts": _record(NumericEncoder, "slots ages values shared_scale sketch quantiles"),
    "quantiles": _record(QuantileSketch, "points rows effective"),
    "target-statistics": _record(TargetStatistics, "columns bounds knee rows moments"),
    "levels": _record(Levels, "slot period values gone kept"),
    "categories": _record(CategoryEncoder, "sketch"),
    "times": _record(TimeEncoder),
    "texts": _record(TextEncoder, "sketch"),
    "tally": _record(FrequencySketch, "slots levels counts"),
    # The stream so far.
    "progress": _record(
        State,
        "short_term examined failures weight history extremes",
        snapshot="known",
        drift="concepts",
    ),
    "extremes": _record(Extremes, "values counts"),
    "history": _record(History, "rows updates concept_changes failed_updates tests changes ahead"),
    # The short-term adapter.
    "short-term": _record(AdapterState, "delay filters", stacking="mix", recent_rows="voters"),
    "class-mix": _record(ClassStacking, logistic="choice"),
    "number-mix": _record(NumberStacking, "noise scale ridge squares", recursive="tracker"),
    "tracker": _record(RecursiveStacking, "weights covariance sizes followed retraction"),
    "choice": _record(OnlineLogistic, "weights precision"),
    "filters": _record(Filters, "rows moments weights covariances"),
    # Drift.
    "concepts": _record(DriftState, "labels", detector="alarm", warning="trial", pool="shelf"),
    "alarm": _record(DriftDetector, "usual level was_wrong rising"),
    "moments": _record(Moments, "rows errors features repeats least"),
    "trial": _record(
        WarningPeriod,
        "before newest contradicted leading lead",
        background="challenger",
        density_sums="traits",
    ),
    "retired": _record(PooledModel, "snapshot usual since fit lead"),
    # What the variational learner has learned.
    "knowledge": _record(
        VariationalSnapshot,
        "likelihood window refined chunk_weights updates rows seen buffers prior shifted "
        "statistics",
        given="runtime",
        eigenbasis="frame",
        encoder="coordinates",
        buffer="memory",
        rows_since_eigenbasis="rows_since_frame",
    ),
    "learned-prior": _record(LearnedPrior, "mean tau"),
    "class-statistics": _record(ClassStatistics, "counts means scatter share"),
    "memory": _record(ReplayBuffer, "rows groups keys totals"),
    "posterior": _record(Posterior, "mean", curvature="evidence"),
    "diagonal": _record(Diagonal, "values"),
    "kronecker": _record(KroneckerFactors, "outputs inputs"),
    "frame": _record(Eigenbasis, "layout bases"),
    "basis": _record(Basis, "outputs inputs"),
    "block": _record(Block, "rows columns fan_in is_layer biases is_sparse"),
    # Its likelihoods.
    "categorical": _record(Categorical, "heads absent rows temperature", outputs="classes"),
    "temperature": _record(Temperature, "sharpness precision totals offsets"),
    "gaussian": _record(QuasiLikelihood, "heads is_linked"),
    "head": _record(Head, "link dispersion calibrator"),
    "link": _record(Link, "knee centre scale low high rows sample"),
    "dispersion": _record(Dispersion, "noise crossover reach excess tail loading mean"),
    "noise": _record(Calibrator, "ridge usual extent latest means kept"),
    "ridge": _record(Ridge, "products crossed"),
    # What the analytic learner has learned.
    "exact-knowledge": _record(AnalyticSnapshot, "evidence features updates seen", given="runtime"),
    "class-sums": _record(ClassSums, "sums"),
    "number-sums": _record(NumberSums, "heads"),
    "regression": _record(Regression, "sums origin y w", f="features"),
    "sums": _record(Sums, "rows products crossed targets weight squares", linear="features"),
}
