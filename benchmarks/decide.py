"""What a new cut delivers on fresh rows, and how long it takes beside one fit.

Run: python -m benchmarks.decide
"""

import time

import numpy as np
import pandas as pd

import rbfflow
from benchmarks.markdown import print_table

SEEDS = 3
FRESH_ROWS = 50_000
REVIEW = 40


def payments(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """One in twenty is fraud. Amounts are lognormal, and those of fraud half as large again."""
    fraud = rng.random(rows) < 0.05
    table = pd.DataFrame(rng.normal(0.8 * fraud[:, None], 1, (rows, 4)), columns=list("abcd"))
    amount = np.exp(rng.normal(5 + 0.4 * fraud, 1.5)).round(2)
    return table.assign(amount=amount, fraud=fraud)


def trial(rows: int, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    train, fresh = payments(rows, rng), payments(FRESH_ROWS, rng)
    start = time.process_time()
    model = rbfflow.RBFClassifier(random_state=seed).fit(train.drop(columns="fraud"), train.fraud)
    fitted = time.process_time()
    moved = rbfflow.decide(model, threshold="recall:minimum=0.9").model
    decided = time.process_time()
    by_amount = rbfflow.decide(
        model, payments(500, rng), threshold=f"cost:column=amount,review={REVIEW}"
    )

    loss = (fresh.fraud * fresh.amount).to_numpy()
    # The single cut is chosen on the fresh rows themselves, which no real one could be.
    order = np.argsort(-model.predict_proba(fresh)[:, 1])
    best_single = loss.sum() - (loss - REVIEW)[order].cumsum().max()
    cost = np.where(by_amount.model.predict(fresh), REVIEW, loss).sum()
    return {
        "recall, asked for 0.9": moved.predict(fresh[fresh.fraud]).mean(),
        "cost ÷ best single cut's": cost / best_single,
        "time ÷ one fit's": (decided - fitted) / (fitted - start),
    }


def main() -> None:
    trial(500, 0)  # Imports are no part of the times.
    means = {
        f"{rows:,} rows": pd.DataFrame([trial(rows, seed) for seed in range(SEEDS)]).mean()
        for rows in (2_000, 20_000)
    }
    print_table(f"A new cut, on {FRESH_ROWS:,} fresh rows (mean of {SEEDS})", pd.DataFrame(means).T)


if __name__ == "__main__":
    main()
