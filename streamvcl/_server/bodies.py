"""What requests and responses hold."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MOST_BYTES, MOST_ROWS = 2**20, 10_000  # in a request
LONGEST_ID, LONGEST_DETAIL = 256, 1000
COVERAGE = 0.9
JSON = "application/json"
COUNTERS = "rows_seen updates concept_changes failed_updates failed_saves answers_scored"

Id = Annotated[str, Field(min_length=1, max_length=LONGEST_ID)] | int
Features = dict[str, Any]
Target = bool | int | Annotated[float, Field(allow_inf_nan=False)] | str


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    features: Features
    id: Id | None = Field(None, description="Keeps the features for a label that comes later")


class Label(BaseModel):
    """It needs an id, features, or both. With an id it is safe to send again."""

    model_config = ConfigDict(extra="forbid", strict=True)

    target: Target
    id: Id | None = None
    features: Features | None = None

    @model_validator(mode="after")
    def _has_a_row(self) -> Self:
        if self.id is None and self.features is None:
            raise ValueError("a label needs an id or features")
        return self


class Answer(BaseModel):
    prediction: Any = Field(description="Null if a classifier has learned nothing")
    probabilities: dict[str, float] = Field({}, description="Of a classifier")
    lower: float | None = Field(None, description="Of a regressor's 90% interval")
    upper: float | None = None
    uncertainty: float | None = Field(None, description="With ?uncertainty=true")
    epistemic: float | None = None
    id: Id | None = None
    unknown_columns: list[str] = Field([], description="They had no part in the answer")


class Receipt(BaseModel):
    learned: int
    ignored: int = Field(description="The labels whose ids have had one")
    new_columns: list[str] = []
    new_classes: list[str] = []


class Health(BaseModel):
    """The model's status, and the score of the last 1,000 answers whose labels came later."""

    rows_seen: int = Field(description="All the rows that the model has accepted")
    rows_pending: int = Field(description="The rows that wait for an update")
    updates: int = Field(description="The chunks learned")
    recent_score: float | None = Field(description="Accuracy or RMSE on rows not yet learned")
    concept_changes: int = Field(description="How often another posterior has taken over")
    failed_updates: int = Field(description="The updates that diverged or raised an error")
    bytes_held: int = Field(description="The size of the model")
    labels_unsaved: int = Field(description="The labels in the journal and not yet in the model")
    failed_saves: int = Field(description="The saves that failed since the server started")
    answers_scored: int = Field(description="The answers whose labels have come")
    answers_accuracy: float | None = Field(None, description="The accuracy of recent answers")
    answers_log_loss: float | None = Field(None, description="The log loss of recent answers")
    answers_rmse: float | None = Field(None, description="The RMSE of recent answers")
    answers_coverage: float | None = Field(None, description="The coverage of recent intervals")

    def exposed(self) -> str:
        """In Prometheus' text format."""
        lines = []
        for field, value in self.model_dump(exclude_none=True).items():
            name, kind = f"streamvcl_{field}", "gauge"
            if field in COUNTERS.split():
                name, kind = f"{name}_total", "counter"
            meaning = Health.model_fields[field].description
            lines.append(f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n{name} {value}\n")
        return "".join(lines)


class Problem(BaseModel):
    detail: str
    column: str | None = None


class Refusal(Exception):
    """An error for the client."""

    def __init__(self, status: int, detail: str, column: object = None) -> None:
        super().__init__(detail)
        if len(detail) > LONGEST_DETAIL:  # it quotes a value, and ends with the reason
            detail = f"{detail[: LONGEST_DETAIL // 2]} ... {detail[-LONGEST_DETAIL // 2 :]}"
        self.status = status
        self.problem = Problem(detail=detail, column=None if column is None else str(column))
