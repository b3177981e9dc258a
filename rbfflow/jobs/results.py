"""What the flows return, and `--json` prints."""

from pydantic import BaseModel


class ClassScores(BaseModel):
    """One class's scores. They are None where none of its rows was held out."""

    recall: float | None
    precision: float | None
    f1: float | None
    support: int


class Result(BaseModel):
    """What an evaluation or a training found.

    Attributes:
        metrics: The mean over folds, or None where no fold could be scored.
        run_url: The run's page, where an MLflow UI is known.
    """

    run_id: str
    run_url: str | None
    model_uri: str
    dataset: str
    rows: int
    target: str
    positive: str
    imbalance_ratio: float
    metrics: dict[str, float | None]
    per_class: dict[str, ClassScores]
    notes: list[str]


class TrainResult(Result):
    """What a training found.

    Attributes:
        spread: Each metric's standard deviation over folds, where there are two or more.
        validation: How rows were held out, in words.
        recipe: The recipe as it was resolved.
        units: The size of the model refitted on all rows.
        fit_seconds: The mean time of a fold's fit.
    """

    spread: dict[str, float]
    validation: str
    recipe: dict[str, str]
    units: int
    fit_seconds: float
