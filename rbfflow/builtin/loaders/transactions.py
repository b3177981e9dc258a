"""A synthetic log of card payments, in which fraud shows only against each card's own past."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt
from sklearn.base import BaseEstimator

from rbfflow.plugin import InputError, Request, Table

_DAY = 86_400
_KINDS = np.array(["groceries", "fuel", "dining", "travel", "electronics"])
_PRICES = np.array([0.8, 1.0, 0.7, 1.6, 1.4])
_FAVORITES = 8
# The daily chance that a card is stolen or a shop is breached, and the days that this lasts.
_THEFTS, _THEFT_DAYS = 0.003, 4
_BREACHES, _BREACH_DAYS = 0.0008, 24


@dataclass
class Transactions(BaseEstimator):
    """A synthetic log of card payments, with stolen cards and breached shops.

    The columns are transaction, time, card, shop, category, amount and fraud. Each card spends
    around its own mean, mostly at a few shops. A thief spends more, anywhere, for a few days.
    At a breached shop, most payments are fraud for some weeks. A day's rows do not depend on
    `days` or `skip`, so `days=61,skip=60` is the day that follows `days=60`.

    Args:
        days: How many days the log covers.
        skip: How many of its first days to leave out.
        cards: How many cards there are. Each makes about 1.5 payments a day.
        start: The first day.
        seed: The same seed gives the same log.
    """

    days: Annotated[int, Field(ge=1, le=10_000)] = 90
    skip: NonNegativeInt = 0
    cards: Annotated[int, Field(ge=10, le=1_000_000)] = 300
    start: date = date(2025, 1, 1)
    seed: NonNegativeInt = 0

    def load(self, request: Request) -> Table:
        if request.location:
            raise InputError(
                f"The transactions take options, not {request.location!r}. "
                "Write transactions:days=90."
            )
        if self.skip >= self.days:
            raise InputError(f"skip={self.skip} leaves none of the {self.days} days. Skip fewer.")
        log = pd.concat(self._days(), ignore_index=True)
        seconds = log.pop("seconds").to_numpy()
        log.insert(0, "time", np.datetime64(self.start, "s") + seconds)
        log.insert(0, "transaction", np.arange(1, len(log) + 1))
        log = log[seconds >= self.skip * _DAY].reset_index(drop=True)
        reading = self.get_params() | {"start": str(self.start)}
        return Table(log, "transactions", "fraud", reading=reading)

    def _days(self) -> list[pd.DataFrame]:
        rng, cards, shops = np.random.default_rng(self.seed), self.cards, self.cards // 2
        rate, usual = rng.gamma(4, 1.5 / 4, cards), rng.lognormal(3.5, 0.8, cards)
        favorites = rng.integers(shops, size=(cards, _FAVORITES))
        kind = rng.integers(len(_KINDS), size=shops)
        stolen_until, breached_until, days = np.zeros(cards), np.zeros(shops), []
        for day in range(self.days):
            stolen_until[rng.random(cards) < _THEFTS] = day + _THEFT_DAYS
            breached_until[rng.random(shops) < _BREACHES] = day + _BREACH_DAYS
            owners = np.repeat(np.arange(cards), rng.poisson(rate))
            thieves = np.repeat(np.arange(cards), rng.poisson(1.5 * (stolen_until > day)))
            card = np.append(owners, thieves)
            rows, theft = len(card), np.arange(len(card)) >= len(owners)
            anywhere = theft | (rng.random(rows) < 0.1)
            favorite = favorites[card, rng.integers(_FAVORITES, size=rows)]
            shop = np.where(anywhere, rng.integers(shops, size=rows), favorite)
            size = rng.lognormal(np.where(theft, 1.3, 0), 0.35) * _PRICES[kind[shop]]
            skimmed = (breached_until[shop] > day) & (rng.random(rows) < 0.8)
            columns = {
                "seconds": day * _DAY + (rng.beta(3, 2.5, rows) * _DAY).astype(np.int64),
                "card": card + 1001,
                "shop": shop + 1,
                "category": _KINDS[kind[shop]],
                "amount": (usual[card] * size).round(2),
                "fraud": (theft | skimmed).astype(np.int64),
            }
            days.append(pd.DataFrame(columns).sort_values("seconds", kind="stable"))
        return days
