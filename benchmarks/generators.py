"""Generated two-class problems with the faults of real tables.

Each generator draws the columns that matter and a score for every row. `generate` adds irrelevant
columns, empties some cells, and labels the top share of the noisy scores as the rare class.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.datasets import make_classification

from rbfflow.data.arrays import Floats, Ints

Draw = tuple[list[Floats | pd.Categorical], Floats]


def rules(rng: Generator, n: int) -> Draw:
    """Any of five conjunctions of sharp cuts on skewed columns."""
    u = rng.random((10, n))
    fired = [
        (u[0] > 0.9) & (u[1] < 0.2),
        (u[2] > 0.7) & (u[3] > 0.75) & (u[4] < 0.25),
        (abs(u[5] - 0.5) < 0.04) & (u[0] < 0.25),
        (u[6] < 0.3) & (u[7] > 0.6) & (u[8] > 0.6) & (u[9] < 0.3),
        u[9] > 0.99,
    ]
    return [*(u[:5] / (1 - u[:5])), *u[5:]], 1.0 * np.any(fired, axis=0)


def credit(rng: Generator, n: int) -> Draw:
    """An additive scorecard of steps, bends and nominal effects."""
    income, debt = rng.lognormal(10, 0.8, n), rng.lognormal(8, 1.5, n)
    age, late, usage = rng.uniform(18, 80, n), rng.poisson(0.4, n) * 1.0, rng.beta(0.6, 1.2, n)
    job, job_effect = _nominal(rng, n, 12)
    region, region_effect = _nominal(rng, n, 20)
    score = (
        0.5 * np.log(debt / income)
        + 1.2 * np.minimum(late, 2)
        + 1.5 * (usage > 0.85)
        + ((age - 50) / 25) ** 2
        + 1.0 * (age < 25) * (usage > 0.5)
        + 0.6 * job_effect
        + 0.3 * region_effect
    )
    return [income, debt, age, late, usage, job, region], score


def clusters(rng: Generator, n: int) -> Draw:
    """Four correlated Gaussian clusters a class."""
    X, y = make_classification(
        n,
        n_features=8,
        n_informative=8,
        n_redundant=0,
        n_clusters_per_class=4,
        weights=[0.9],
        random_state=int(rng.integers(2**31)),
    )
    return list(X.T), 1.0 * y


def forest(rng: Generator, n: int) -> Draw:
    """The sum of twenty random trees of depth three, on heavy-tailed and nominal columns."""
    numeric = list(rng.standard_t(2, (12, n)))
    nominal, effects = zip(*(_nominal(rng, n, 6) for _ in range(3)), strict=True)
    score = sum(_tree(rng, [*numeric, *effects], depth=3) for _ in range(20))
    return [*numeric, *nominal], np.asarray(score)


def friedman(rng: Generator, n: int) -> Draw:
    """The upper tail of Friedman's first function."""
    u = rng.random((5, n))
    return list(u), 10 * np.sin(np.pi * u[0] * u[1]) + 20 * (u[2] - 0.5) ** 2 + 10 * u[3] + 5 * u[4]


def counts(rng: Generator, n: int) -> Draw:
    """Many weak effects of counts that are mostly zero."""
    rates = rng.lognormal(-1.5, 1, (40, 1)) * rng.gamma(2, 0.5, n)
    X = rng.negative_binomial(0.5, 0.5 / (0.5 + rates)) * 1.0
    return list(X), rng.laplace(size=40) @ np.log1p(X) + 2.0 * (X[0] > 0) * (X[1] > 0)


def bands(rng: Generator, n: int) -> Draw:
    """A window on two columns that moves with an age band and a nominal column."""
    age, salary, loan = rng.uniform(20, 80, n), rng.random(n), rng.random(n)
    plan = rng.integers(3, size=n)
    band = np.digitize(age, [40, 60])
    inside = (abs(salary - np.array([0.4, 0.7, 0.2])[band]) < 0.15) & (
        abs(loan - np.array([0.2, 0.5, 0.8])[(band + plan) % 3]) < 0.15
    )
    return [age, np.exp(3 * salary), 5e5 * loan, pd.Categorical(plan.astype(str))], 1.0 * inside


def fraud(rng: Generator, n: int) -> Draw:
    """Ratios of heavy-tailed amounts, night hours, bursts and risky merchants."""
    usual = rng.lognormal(3, 1, n)
    amount, distance = usual * rng.lognormal(0, 1, n), rng.pareto(1.2, n)
    hour, burst = rng.uniform(0, 24, n), rng.geometric(0.6, n) * 1.0
    merchant, risk = _nominal(rng, n, 40)
    channel = rng.choice(["shop", "web", "phone"], n, p=[0.6, 0.3, 0.1])
    score = (
        2.5 * (amount > 5 * usual)
        + 1.5 * (hour < 5) * (channel == "web")
        + 2.0 * (burst > 3) * (amount < 10)
        + 0.8 * np.log1p(distance) * (channel == "shop")
        + 0.6 * risk
    )
    return [usual, amount, distance, hour, burst, merchant, pd.Categorical(channel)], score


def factors(rng: Generator, n: int) -> Draw:
    """Sixty noisy, heavy-tailed views of six hidden factors."""
    hidden = rng.normal(size=(6, n))
    X = rng.normal(size=(60, 6)) @ hidden + 2 * rng.standard_t(3, (60, n))
    return list(X), hidden[0] + abs(hidden[1]) + 0.7 * hidden[2] * hidden[3]


def tree(rng: Generator, n: int) -> Draw:
    """One random tree of depth seven."""
    numeric = list(rng.lognormal(0, 1.5, (10, n)))
    nominal, effects = zip(*(_nominal(rng, n, 5) for _ in range(2)), strict=True)
    return [*numeric, *nominal], _tree(rng, [*numeric, *effects], depth=7)


def checkers(rng: Generator, n: int) -> Draw:
    """The dark squares of a 4 × 4 board, where a third column is high."""
    u = rng.random((3, n))
    dark = np.floor(4 * u[:2]).sum(axis=0) % 2
    return list(u), dark * (u[2] > 0.8)


def sensors(rng: Generator, n: int) -> Draw:
    """Any of eight correlated readings out of range, or two of them apart."""
    X = 0.7 * rng.normal(size=n) + 0.7 * rng.standard_t(4, (8, n))
    return list(X), np.maximum(abs(X).max(axis=0), 1.5 * abs(X[0] - X[1]))


@dataclass(frozen=True)
class Generated:
    """A generator at one size.

    Attributes:
        share: Of the rare class.
        irrelevant: The number of columns that say nothing of the class.
        missing: The share of values missing in every third column.
        noise: The scale of logistic noise on the score, in its standard deviations.
    """

    draw: Callable[[Generator, int], Draw]
    rows: int
    share: float
    irrelevant: int
    missing: float
    noise: float

    def generate(self, fresh_rows: int) -> tuple[pd.DataFrame, Ints]:
        """The training rows followed by `fresh_rows` more, and their classes."""
        rng, n = np.random.default_rng(0), self.rows + fresh_rows
        columns, score = self.draw(rng, n)
        score = score / score.std() + self.noise * rng.logistic(size=n)
        columns += [_irrelevant(rng, n, kind % 5) for kind in range(self.irrelevant)]
        X = pd.DataFrame({f"x{j}": column for j, column in enumerate(columns)})
        for name in X.columns[2::3]:
            X[name] = X[name].mask(rng.random(n) < self.missing)
        return X, (score > np.quantile(score, 1 - self.share)).astype(int)


DEVELOPMENT = (
    Generated(rules, 10_000, share=0.08, irrelevant=30, missing=0.0, noise=0.4),
    Generated(credit, 30_000, share=0.05, irrelevant=15, missing=0.15, noise=0.35),
    Generated(clusters, 5_000, share=0.1, irrelevant=90, missing=0.0, noise=0.1),
    Generated(forest, 20_000, share=0.05, irrelevant=25, missing=0.05, noise=0.2),
    Generated(friedman, 50_000, share=0.02, irrelevant=45, missing=0.05, noise=0.12),
    Generated(counts, 8_000, share=0.1, irrelevant=40, missing=0.1, noise=0.3),
)
RESERVED = (
    Generated(bands, 10_000, share=0.09, irrelevant=20, missing=0.02, noise=0.3),
    Generated(fraud, 50_000, share=0.015, irrelevant=20, missing=0.1, noise=0.3),
    Generated(factors, 5_000, share=0.08, irrelevant=100, missing=0.1, noise=0.15),
    Generated(tree, 30_000, share=0.05, irrelevant=30, missing=0.05, noise=0.15),
    Generated(checkers, 20_000, share=0.1, irrelevant=15, missing=0.0, noise=0.35),
    Generated(sensors, 8_000, share=0.05, irrelevant=50, missing=0.1, noise=0.15),
)


def _nominal(rng: Generator, n: int, levels: int) -> tuple[pd.Categorical, Floats]:
    """A column with levels of uneven frequency, and a random effect of each row's level."""
    codes = rng.choice(levels, n, p=rng.dirichlet(np.full(levels, 2.0)))
    return pd.Categorical(codes.astype(str)), rng.normal(size=levels)[codes]


def _tree(rng: Generator, columns: list[Floats], depth: int) -> Floats:
    """The output of a tree with random cuts and random leaves."""
    if depth == 0:
        return np.full(len(columns[0]), rng.normal())
    column = columns[rng.integers(len(columns))]
    left = column <= np.quantile(column[:1000], rng.uniform(0.15, 0.85))
    return np.where(left, _tree(rng, columns, depth - 1), _tree(rng, columns, depth - 1))


def _irrelevant(rng: Generator, n: int, kind: int) -> Floats | pd.Categorical:
    match kind:
        case 0:
            return rng.normal(size=n)
        case 1:
            return rng.lognormal(0, 2, n)
        case 2:
            return rng.random(n)
        case 3:
            return rng.standard_t(1.5, n)
        case _:
            return _nominal(rng, n, 4)[0]
