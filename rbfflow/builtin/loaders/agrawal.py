"""The synthetic loan applicants of Agrawal, Imielinski and Swami (1993)."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt
from sklearn.base import BaseEstimator

from rbfflow.plugin import Bools, InputError, Request, Table, unknown

COLUMNS = ("salary", "commission", "age", "elevel", "car", "zipcode", "hvalue", "hyears", "loan")


@dataclass
class Agrawal(BaseEstimator):
    """Agrawal's synthetic loan applicants, in Group A or B: the data of Fu et al. (2002).

    Args:
        rows: How many applicants.
        share: The share of them in Group A. Applicants are drawn until both groups are full.
        columns: The attributes to keep, joined by +, such as salary+age+loan. All nine by default.
        seed: The same seed gives the same table.
        function: Which rule defines Group A: 1 reads age; 2, age and salary; 3, age and elevel;
            4, those three; 5, age, salary and loan.
    """

    rows: Annotated[int, Field(ge=2, le=10_000_000)] = 4000
    share: Annotated[float, Field(gt=0, lt=1)] = 0.1025
    columns: str | None = None
    seed: NonNegativeInt = 0
    function: Annotated[int, Field(ge=1, le=5)] = 5

    def load(self, request: Request) -> Table:
        if request.location:
            raise InputError(
                f"Agrawal's data takes options, not {request.location!r}. Write agrawal:rows=4000."
            )
        columns = self._columns()
        size_of_a = round(self.share * self.rows)
        if not 0 < size_of_a < self.rows:
            raise InputError(
                f"With share={self.share}, {self.rows} rows leave a group empty. Ask for more rows."
            )
        rng = np.random.default_rng(self.seed)
        groups = [self._group("A", size_of_a, rng), self._group("B", self.rows - size_of_a, rng)]
        frame = pd.concat(groups).sample(frac=1, random_state=rng, ignore_index=True)
        return Table(frame[[*columns, "group"]], "agrawal", "group", reading=self.get_params())

    def _columns(self) -> list[str]:
        names = re.findall(r"\w+", self.columns or "") or COLUMNS
        for name in names:
            if name not in COLUMNS:
                raise unknown("column of Agrawal's data:", name, COLUMNS)
        return list(dict.fromkeys(names))

    def _group(self, group: str, size: int, rng: np.random.Generator) -> pd.DataFrame:
        parts, missing = [], size
        while missing:
            drawn = _applicants(min(4 * size, 100_000), rng)
            parts.append(drawn[_FUNCTIONS[self.function](drawn) == (group == "A")].head(missing))
            missing -= len(parts[-1])
        return pd.concat(parts).assign(group=group)


def _applicants(size: int, rng: np.random.Generator) -> pd.DataFrame:
    salary = rng.uniform(20e3, 150e3, size)
    zipcode = rng.integers(0, 9, size)
    return pd.DataFrame(
        {
            "salary": salary,
            "commission": np.where(salary >= 75e3, 0, rng.uniform(10e3, 75e3, size)),
            "age": rng.integers(20, 81, size),
            "elevel": rng.integers(0, 5, size),
            "car": rng.integers(1, 21, size),
            "zipcode": zipcode,
            "hvalue": (9 - zipcode) * 100e3 * rng.uniform(0.5, 1.5, size),
            "hyears": rng.integers(1, 31, size),
            "loan": rng.uniform(0, 500e3, size),
        }
    )


def _in_band(people: pd.DataFrame, column: str, *bands: tuple[float, float]) -> Bools:
    """Whether the column is in the band for the person's age: under 40, under 60, or older."""
    low, high = np.array(bands)[np.digitize(people["age"], [40, 60])].T
    return people[column].between(low, high).to_numpy()


def _function_1(people: pd.DataFrame) -> Bools:
    return ~people["age"].between(40, 59).to_numpy()


def _function_2(people: pd.DataFrame) -> Bools:
    return _in_band(people, "salary", (50e3, 100e3), (75e3, 125e3), (25e3, 75e3))


def _function_3(people: pd.DataFrame) -> Bools:
    return _in_band(people, "elevel", (0, 1), (1, 3), (2, 4))


def _function_4(people: pd.DataFrame) -> Bools:
    return np.where(
        _function_3(people),
        _in_band(people, "salary", (25e3, 75e3), (50e3, 100e3), (50e3, 100e3)),
        _in_band(people, "salary", (50e3, 100e3), (75e3, 125e3), (25e3, 75e3)),
    )


def _function_5(people: pd.DataFrame) -> Bools:
    return np.where(
        _function_2(people),
        _in_band(people, "loan", (100e3, 300e3), (200e3, 400e3), (300e3, 500e3)),
        _in_band(people, "loan", (200e3, 400e3), (300e3, 500e3), (100e3, 300e3)),
    )


_FUNCTIONS: dict[int, Callable[[pd.DataFrame], Bools]] = dict(
    enumerate([_function_1, _function_2, _function_3, _function_4, _function_5], start=1)
)
