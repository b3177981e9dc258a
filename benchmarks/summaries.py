"""What `explain` and `monitor` lose when a model keeps summaries in place of training rows.

One network is explained twice, by its summary and by 4,000 kept rows, and both explanations are
checked on held-out rows. Run `python -m benchmarks.summaries`, or name some tables of REAL-20.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import rbfflow
from benchmarks.markdown import print_table
from benchmarks.raw_tables import REAL_20
from benchmarks.sizes import megabytes
from rbfflow.data.arrays import Ints
from rbfflow.model.model import Model
from rbfflow.model.values import as_frame
from rbfflow.monitoring.drift import measure_drift
from rbfflow.training.encoders import ENCODERS
from rbfflow.training.fitting import fit
from rbfflow.training.plan import Plan
from rbfflow.training.recipe import Recipe
from rbfflow.training.remembering import lasting
from rbfflow.training.training_set import TrainingSet

MAX_ROWS = 12_000
TABLES = ["credit", "mlc_churn", "attrition", "long_jobs", "mortality", "spam", "food_reviews"]


def measure(model: Model, X: pd.DataFrame, y: Ints) -> dict[str, float]:
    """Check a model's rules and its monitoring on held-out rows."""
    explained, rows = rbfflow.explain(model), as_frame(model, model.schema.read(X))
    flagged, by_rules = model.winners(model.outputs(X)) == 1, np.zeros(len(y), bool)
    for rule in reversed(explained.rules):
        met = np.all([np.ones(len(y), bool), *(c.holds(rows) for c in rule.conditions)], axis=0)
        by_rules[met] = rule.label == "1"
    rules = [rule for rule in explained.rules if rule.label == "1" and rule.rows]
    stated = sum(rule.coverage * (rule.precision or 0) for rule in rules)
    stated /= sum(rule.coverage for rule in rules) or 1
    assert explained.agreement is not None
    return {
        "Rules": len(explained.rules),
        "F1 against the network": f1_score(flagged, by_rules),
        "Agreement, stated − true": explained.agreement.overall - np.mean(flagged == by_rules),
        "Precision, stated − true": stated - y[by_rules].mean(),
        "Far share": measure_drift(model, [X]).figures["far_share"] or 0.0,
        "Model, MB": megabytes(model.save),
    }


def compare(X: pd.DataFrame, y: Ints) -> dict[str, dict[str, float]]:
    """Fit on two thirds of the rows, and measure both kinds of model on the rest."""
    X, later, y, truth = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)
    rows, plan, found = TrainingSet.of(X, y), Plan.from_recipe(Recipe()), {}
    start = time.process_time()
    bare = fit(rows, plan, seed=0).model
    fit_seconds = time.process_time() - start
    _, encoded = ENCODERS[plan.encoding].fit_transform(rows, 0)
    for name, keep_rows in {"summary": 0, "4,000 rows": 4_000}.items():
        start = time.process_time()
        each = lasting(bare, rows, encoded, keep_rows)
        share = (time.process_time() - start) / fit_seconds
        found[name] = measure(each, later, truth) | {"Share of the fit's time": share}
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    warnings.simplefilter("ignore", rbfflow.Note)
    results = {}
    with threadpool_limits(1):
        for name in parser.parse_args().tables:
            table = REAL_20[name].load()
            some = np.random.default_rng(0).permutation(len(table.y))[:MAX_ROWS]
            for kind, figures in compare(table.features.iloc[some], table.y[some]).items():
                results[name, kind] = figures
    frame = pd.DataFrame(results).T
    print_table("By table", frame.set_axis(frame.index.map(", ".join)))
    print_table("Means", frame.groupby(level=1).mean())
