"""How often `monitor` cries wolf, whether it names a broken column, and how well it estimates.

Run: python -m benchmarks.monitor
"""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.markdown import print_table
from rbfflow import RBFClassifier
from rbfflow.model.model import Model
from rbfflow.monitoring.drift import measure_drift

# Batches for each model, by their rows.
BATCHES = {200: 50, 20_000: 5}
# Each recipe, by the rows that it is trained on. The last two score their own rows too well.
MODELS = (
    (5_000, {}),
    (5_000, {}),
    (1_000, {}),
    (5_000, {"designer": "kmeans:units=30"}),
    (1_000, {"designer": "kmeans:units=30", "resampler": "smote"}),
    (1_000, {"designer": "random:units=200", "solver": "svd"}),
)
LEVELS = (2, 2, 3, 4, 5, 8, 12, 30, 200, 2_000)
# What moves under covariate shift, in standard deviations. The chance of fraud given a row stays.
SHIFTS: dict[str, dict[int, float]] = {
    "none": {},
    "toward fraud": {0: 0.5, 10: 0.5},
    "away from fraud": {0: -0.5, 10: -0.5},
    "one cause, far": {1: 1.0},
    "every column": dict.fromkeys(range(50), 0.3),
}
BREAKS: dict[str, tuple[str, Callable[[pd.Series], object]]] = {
    "unit × 100": ("n", lambda column: column * 100),
    "unit × 2.2": ("n", lambda column: column * 2.2),
    "went empty": ("", lambda column: None),
    "levels renamed": ("c", lambda column: "new " + column),
}


def draw(
    rows: int, rng: np.random.Generator, shift: str = "none"
) -> tuple[pd.DataFrame, np.ndarray]:
    """Fifty correlated columns: 40 numbers of four shapes, some with gaps, and 10 of levels."""
    z = 0.9 * rng.normal(size=(rows, 50)) + 0.44 * rng.normal(size=(rows, 5)).repeat(10, axis=1)
    for column, distance in SHIFTS[shift].items():
        z[:, column] += distance
    numbers = [
        50 + 10 * z[:, :10],
        np.exp(4 + z[:, 10:20]).round(2),
        np.floor(np.exp(1 + 0.6 * z[:, 20:30])),
        np.where(rng.random((rows, 10)) < 0.1, np.nan, 20 + 4 * z[:, 30:40]),
    ]
    table = pd.DataFrame(np.hstack(numbers)).add_prefix("n")
    for place, levels in enumerate(LEVELS, start=40):
        codes = (levels * expit(1.7 * z[:, place]) ** 2).astype(int)
        table[f"c{place}"] = np.char.add("v", np.arange(levels + 1).astype(str))[codes]
    odds = -4.6 + 1.2 * z[:, 0] + 0.7 * z[:, 1] + z[:, 10] + 0.5 * z[:, 20] * z[:, 2]
    odds += 0.4 * z[:, 3] ** 2 + (table.c42 == "v2").to_numpy()
    return table, rng.random(rows) < expit(odds)


def alarms(model: Model, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    for rows, batches in BATCHES.items():
        for number in range(batches):
            table = draw(rows, rng)[0]
            drifted = measure_drift(model, [table]).drifted
            yield {"case": "false alarm", "rows": rows, "share": drifted}
            case, (prefix, damage) = list(BREAKS.items())[number % len(BREAKS)]
            name = rng.choice([name for name in table if name.startswith(prefix)])
            first = measure_drift(model, [table.assign(**{name: damage(table[name])})]).columns[0]
            named = first.name == name and first.drifted
            yield {"case": f"named first: {case}", "rows": rows, "share": named}


def errors(model: Model, rng: np.random.Generator) -> dict[str, str]:
    found = {}
    for shift in SHIFTS:
        table, fraud = draw(20_000, rng, shift)
        estimate = measure_drift(model, [table]).per_class["fraud"].estimated_precision
        flagged = fraud[model.predict(table) == "fraud"]
        found[shift] = f"{estimate:.3f} / {flagged.mean():.3f}" if len(flagged) else "no alerts"
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    trials, precisions = [], {}
    for seed, (rows, recipe) in enumerate(MODELS):
        rng = np.random.default_rng(seed)
        table, fraud = draw(rows, rng)
        classifier = RBFClassifier(**recipe, random_state=seed)
        model = classifier.fit(table, np.where(fraud, "fraud", "ok")).model_
        trials += alarms(model, rng)
        title = f"{seed + 1}. {' + '.join(recipe.values()) or 'default'}, {rows:,} rows"
        precisions[title] = errors(model, rng)
    shares = pd.DataFrame(trials).groupby(["case", "rows"]).share
    print_table("Batches", shares.agg(lambda s: f"{s.sum()} of {len(s)}").unstack())
    print_table("Precision, estimated / true", pd.DataFrame(precisions).T)
