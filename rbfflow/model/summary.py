"""What explanations and monitoring know of the training rows: a summary, or rows on request."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.rare import MIN_ROWS, blurred
from rbfflow.data.sampling import balanced_sample
from rbfflow.data.schema import Features, Kind, names_of
from rbfflow.model.encoding import Encoding
from rbfflow.model.terms import Calendar, Interval
from rbfflow.model.text import Vocabulary, words_of

# What a stand-in row has in place of a category that the model does not name.
RARE = "<rare>"

_MAX_QUANTILES = 200
_RANKS = 255
# The spread that rounding to a whole rank takes away.
_ROUNDING = 0.3
_WORDS_PER_CLASS = 4
# Of a small table, each group is drawn from this many times.
_MAX_DRAWS, _ENOUGH_STAND_INS = 2, 4_000


@dataclass(frozen=True, eq=False)
class KeptRows:
    """Rows that explanations are measured on: a sample of training's, or stand-ins for them.

    Attributes:
        features: Their raw features. Ids and other carried columns are never kept.
        y: Each row's class. The classes come in turn, each with its rows in random order.
        crossed: The encoded columns that are learned from labels, as training saw them: learned
            from other rows. Encoded anew, a rare category would leak its own row's label.
    """

    features: Features
    y: Ints
    crossed: Floats | None = None

    @staticmethod
    def choose(y: Ints, most: int, seed: int) -> Ints:
        """Draw the positions of up to `most` rows, equally many of each class where possible."""
        rng = np.random.default_rng(seed)
        index = rng.permutation(balanced_sample(y, most, rng))
        return index[np.argsort(y[index], kind="stable")]

    @classmethod
    def of(cls, features: Features, y: Ints, encoding: Encoding, X: Floats) -> "KeptRows":
        """Keep rows that training encoded as X."""
        return cls(features, y, X[:, _learned(encoding)].astype(np.float32))

    def encoded(self, encoding: Encoding) -> Floats:
        """Encode the rows as training saw them."""
        X = encoding.transform(self.features)
        if self.crossed is not None:
            X[:, _learned(encoding)] = self.crossed
        return X


@dataclass(frozen=True, eq=False)
class Summary:
    """Groups of five or more near rows of one class, from which stand-in rows can be drawn.

    Its ordered columns are the numbers, the dates, whether a text has each of `words`, and the
    encoded columns that are learned from labels. Each is summarized by rank, so that even an
    outlier's value cannot be worked out from its group's mean.

    Attributes:
        y: Each group's class, ascending.
        sizes: Each group's rows.
        means: The mean rank of each group's values, from 0 to 255, as (groups, ordered columns).
        spreads: The standard deviation of those ranks.
        missing: How many of the group's values are missing.
        quantiles: The values at evenly spaced ranks, as (quantiles, ordered columns).
        categories: For each nominal feature, each group's categories in turn, sorted.
        words: For each text feature, the few common words that predict a class.
    """

    kinds: dict[str, Kind]
    y: Ints
    sizes: Ints
    means: NDArray[np.uint8]
    spreads: NDArray[np.uint8]
    missing: NDArray[np.uint8]
    quantiles: Floats
    categories: tuple[pd.Categorical, ...]
    words: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, rows: KeptRows, encoding: Encoding, places: Floats) -> "Summary":
        """Summarize the rows, in groups that are near each other at these `places`."""
        order, sizes = _near_groups(places, rows.y)
        features, starts = rows.features.take(order), sizes.cumsum() - sizes
        words = rule_words(encoding)
        mentions = [_mentions(features.column(name), some) for name, some in words.items()]
        crossed = [] if rows.crossed is None else [rows.crossed[order]]
        values = np.column_stack([features.numeric, *features.dates, *mentions, *crossed])
        ranks, quantiles = _ranked(values.astype(np.float64))
        missing = np.add.reduceat(np.isnan(values), starts, dtype=int)
        known = np.maximum(sizes[:, None] - missing, 1)
        means, squares = (np.add.reduceat(ranks**power, starts) / known for power in (1, 2))
        spreads = np.sqrt(np.maximum(squares - means**2, 0))
        group = np.repeat(np.arange(len(sizes)), sizes)
        categories = tuple(
            _sorted_within(column, lookup.named, group)
            for column, lookup in zip(features.nominal, encoding.lookups, strict=True)
        )
        mean, spread, absent = (a.round().astype(np.uint8) for a in (means, spreads, missing))
        kinds, y = dict(features.kinds), rows.y[order][starts]
        return cls(kinds, y, sizes, mean, spread, absent, quantiles, categories, words)

    @property
    def resolution(self) -> float:
        """The share of the stand-ins that have one value, where the rows' values all differed."""
        return max(1 / _MAX_QUANTILES, MIN_ROWS / int(self.sizes.sum()))

    def stand_ins(self) -> KeptRows:
        """Draw made-up rows that have each group's distribution in each column."""
        rng, rows = np.random.default_rng(0), int(self.sizes.sum())
        draws = int(np.clip(_ENOUGH_STAND_INS // rows, 1, _MAX_DRAWS))
        # Each stand-in takes the seat of one of its group's rows.
        seats = rng.permutation(draws * rows) % rows
        group = np.repeat(np.arange(len(self.sizes)), self.sizes)[seats]
        seats, group = (each[np.argsort(self.y[group], kind="stable")] for each in (seats, group))

        def reseated() -> Ints:
            """Return the seats, shuffled within each group."""
            shuffled = np.empty_like(seats)
            shuffled[np.lexsort([rng.random(len(seats)), group])] = np.sort(seats)
            return shuffled

        ordered, starts = [], self.sizes.cumsum() - self.sizes
        for mean, spread, missing, quantiles in zip(
            self.means.T, self.spreads.T, self.missing.T, self.quantiles.T, strict=True
        ):
            known = np.flatnonzero(reseated() - starts[group] >= missing[group])
            # Uniform, since a normal's tails would cross the edge of the group's class.
            offsets = np.sqrt(3) * rng.uniform(-1, 1, len(known))
            ranks = mean[group[known]] + (spread[group[known]] + _ROUNDING) * offsets
            ordered.append(values := np.full(len(seats), np.nan))
            # Handing out the quantiles by rank gives the column exactly its own distribution.
            values[known[ranks.argsort()]] = quantiles[_evenly(len(known), len(quantiles))]

        left, kinds = iter(ordered), self.kinds
        columns = {name: next(left) for k in ("numeric", "date") for name in names_of(kinds, k)}
        for name, words in self.words.items():
            columns[name] = _texts(words, [next(left) > 0.5 for _ in words], len(seats))
        for name, column in zip(names_of(kinds, "nominal"), self.categories, strict=True):
            columns[name] = column[reseated()]
        crossed = np.array(list(left)).reshape(-1, len(seats)).T
        return KeptRows(Features.of(kinds, columns, len(seats)), self.y[group], crossed)


def rule_words(encoding: Encoding) -> dict[str, tuple[str, ...]]:
    """Return, for each text feature, the words that a rule may ask for."""
    return {
        term.inputs[0]: tuple(
            dict.fromkeys(w for words in term.predictive_words(_WORDS_PER_CLASS) for w in words)
        )
        for term in encoding.terms
        if isinstance(term, Vocabulary)
    }


def _learned(encoding: Encoding) -> Bools:
    """Mark the encoded columns that are learned from the labels."""
    learned = np.zeros(encoding.width, bool)
    for lookup, span in zip(encoding.lookups, encoding.spans, strict=True):
        learned[span] = lookup.learned
    for term, span in zip(encoding.terms, encoding.term_spans, strict=True):
        learned[span] = not isinstance(term, Calendar | Interval)
    return learned


def _near_groups(places: Floats, y: Ints) -> tuple[Ints, Ints]:
    """Halve each class along its widest column again and again, until groups of five are left.

    Returns the rows in the order of their groups, and the groups' sizes. `y` must be ascending.
    """
    order, sizes = np.arange(len(y)), np.unique(y, return_counts=True)[1]
    while sizes.max() >= 2 * MIN_ROWS:
        rows, starts = places[order], sizes.cumsum() - sizes
        sums, squares = np.add.reduceat(rows, starts), np.add.reduceat(rows * rows, starts)
        widest = (squares - sums * sums / sizes[:, None]).argmax(axis=1)
        group = np.repeat(np.arange(len(sizes)), sizes)
        order = order[np.lexsort([rows[np.arange(len(y)), widest[group]], group])]
        lower = sizes // (2 * MIN_ROWS) * MIN_ROWS
        sizes = np.column_stack([lower, sizes - lower]).ravel()
        sizes = sizes[sizes > 0]
    return order, sizes


def _ranked(values: Floats) -> tuple[Floats, Floats]:
    """Return each value's rank in its column, 0 if it is missing, and the columns' quantiles."""
    ranks, size = np.zeros_like(values), min(_MAX_QUANTILES, len(values))
    quantiles = np.full((size, values.shape[1]), np.nan)
    for j, column in enumerate(values.T):
        distinct, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        counts[np.isnan(distinct)] = 0
        if known := counts.sum():
            ranks[:, j] = ((counts.cumsum() - counts / 2) * (counts > 0) * _RANKS / known)[codes]
            steps = blurred(np.repeat(distinct, counts)[:, None], size)[:, 0]
            quantiles[:, j] = steps[_evenly(size, len(steps))]
    return ranks, quantiles


def _evenly(count: int, among: int) -> Ints:
    """Return `count` evenly spaced positions from 0 to below `among`."""
    return (2 * np.arange(count) + 1) * among // (2 * max(count, 1))


def _sorted_within(column: pd.Categorical, named: Sequence[str], group: Ints) -> pd.Categorical:
    """Sort each group's categories, with RARE for all but the named ones."""
    places = {level: place for place, level in enumerate(dict.fromkeys([*named, RARE]))}
    recoded = [places.get(level, places[RARE]) for level in column.categories.tolist()]
    codes = np.array([*recoded, -1])[column.codes]
    dtype = pd.CategoricalDtype(pd.Index(list(places), dtype=object))
    return pd.Categorical.from_codes(codes[np.lexsort([codes, group])], dtype=dtype, validate=False)


def _mentions(texts: Sequence[str], words: Sequence[str]) -> Floats:
    documents = (set(words_of(text)) for text in texts)
    return np.array([[word in document for word in words] for document in documents], float)


def _texts(words: Sequence[str], mentions: Sequence[Bools], rows: int) -> NDArray[np.object_]:
    by_row = np.array(mentions).reshape(len(words), rows).T
    return np.array([" ".join(compress(words, row)) for row in by_row], object)
