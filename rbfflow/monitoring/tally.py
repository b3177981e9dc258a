"""What is kept of a table while it streams past a model: counts, and a sample of its rows."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.schema import Features, names_of
from rbfflow.model.model import Model
from rbfflow.model.profile import Shift
from rbfflow.validation.significance import effective_size


class ClassEstimate(BaseModel):
    """The share of rows that are given one class, and what its probabilities promise of them."""

    rate: float
    estimated_precision: float | None
    estimated_recall: float | None


# Deciles, and finer at the top, where the rare class is.
_QUANTILES = (*np.arange(1, 10) / 10, 0.95, 0.98)


class ScoreCounts:
    """Sums over rows, from which the shares and the estimates follow.

    Attributes:
        bins: The rows between the `cuts` of the positive class's probability.
        given: The rows that were given each class.
        expected: Each class's probabilities, summed over all rows.
        hits: The same, over the rows that were given that class.
    """

    def __init__(self, model: Model, cuts: Floats) -> None:
        self.model, self.cuts, self.bins = model, cuts, np.zeros(len(cuts) + 1)
        self.given, self.expected, self.hits = np.zeros((3, len(model.labels)))

    def add(
        self, outputs: Floats, amounts: Floats | None = None, weights: Floats | None = None
    ) -> None:
        model, classes = self.model, len(self.given)
        weights = np.ones(len(outputs)) if weights is None else weights
        probabilities = model.calibration.probabilities(outputs)
        winners = model.winners(outputs, amounts)
        own = probabilities[np.arange(len(winners)), winners]
        bins = np.searchsorted(self.cuts, probabilities[:, model.positive])
        self.bins += np.bincount(bins, weights, len(self.bins))
        self.given += np.bincount(winners, weights, classes)
        self.hits += np.bincount(winners, weights * own, classes)
        self.expected += weights @ probabilities

    def estimates(self) -> dict[str, ClassEstimate]:
        sums = zip(self.model.labels, self.given, self.hits, self.expected, strict=True)
        return {
            label: ClassEstimate(
                rate=given / self.given.sum(),
                estimated_precision=hits / given if given else None,
                estimated_recall=hits / expected if expected else None,
            )
            for label, given, hits, expected in sums
        }

    def shifts_from(self, training: "ScoreCounts") -> list[Shift]:
        """Of the probabilities and, unless each row has a cut of its own, of the decisions."""
        decisions = [Shift.between(training.given, self.given)] * (self.model.costs is None)
        return [Shift.between(training.bins, self.bins), *decisions]


@dataclass(frozen=True, eq=False)
class TrainingScores:
    """Outputs for a sample of each class's training rows.

    Attributes:
        weights: They restore the classes' frequencies, and sum to the sample's effective size.
    """

    outputs: Floats
    weights: Floats

    @classmethod
    def of(cls, model: Model, outputs: Floats, y: Ints) -> "TrainingScores":
        weights = np.array(model.info.class_counts)[y] / np.bincount(y)[y]
        return cls(outputs.astype(np.float64), weights * effective_size(weights) / weights.sum())

    def counted(self, model: Model, cuts: Floats) -> ScoreCounts:
        counts = ScoreCounts(model, cuts)
        counts.add(self.outputs, weights=self.weights)
        return counts


def training_scores(model: Model) -> list[TrainingScores]:
    """The held-out scores, then those of the kept rows, as far as the model has them.

    Neither is quite how later rows will score. The first may come from folds' networks, and the
    second are of rows that the network has learned.
    """
    found = []
    if (held_out := model.info.held_out) is not None:
        found.append(TrainingScores.of(model, held_out.outputs, held_out.y))
    if (kept := model.info.kept) is not None:
        outputs = model.network.outputs(kept.encoded(model.encoding))
        found.append(TrainingScores.of(model, outputs, kept.y))
    return found


def score_cuts(model: Model, known: list[TrainingScores]) -> Floats:
    if not known:
        return np.empty(0)
    probability = model.calibration.probabilities(known[0].outputs)[:, model.positive]
    order = np.argsort(probability)
    ranks = known[0].weights[order].cumsum() / known[0].weights.sum()
    # Rows that tie must not be parted by the last digits of their scores.
    return np.unique(probability[order[np.searchsorted(ranks, _QUANTILES)]]) * (1 + 1e-4)


# A share of this many rows is within about 0.003 of the whole table's.
_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 4_000_000
_MAX_NEW_LEVELS = 100


class Tally:
    """Its size does not grow with the rows.

    Attributes:
        counts: Each feature's rows in the bins of its training histogram.
        new_rows: For each nominal feature, the rows with a level that training never saw.
        new_levels: The commonest of those levels.
        training: The training table's scores, counted as `scores` are.
        sample: Encoded rows, in random order. It is the same however the table was batched.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.rows = model, 0
        self.counts = {name: np.zeros(len(h.counts), int) for name, h in model.info.profile.items()}
        self.new_rows = dict.fromkeys(names_of(model.schema.features, "nominal"), 0)
        self.new_levels: dict[str, Counter[str]] = {name: Counter() for name in self.new_rows}
        known = training_scores(model)
        cuts = score_cuts(model, known)
        self.training = [scores.counted(model, cuts) for scores in known]
        self.scores = ScoreCounts(model, cuts)
        self.sample = np.empty((0, model.encoding.width))
        self._lots: Floats = np.empty(0)
        self._rng = np.random.default_rng(0)

    def add(self, table: object) -> None:
        features, amounts = self.model.read(table)
        if not len(features):
            return
        self.rows += len(features)
        for name, histogram in self.model.info.profile.items():
            self.counts[name] += histogram.count(features.column(name))
        self._add_new_levels(features)
        self.scores.add(self.model.outputs(features), amounts)
        self._add_to_sample(features, self._rng.random(len(features)))

    def _add_new_levels(self, features: Features) -> None:
        for name, lookup in zip(self.new_rows, self.model.encoding.lookups, strict=True):
            column = features.column(name)
            new = column[lookup.codes(column) > len(lookup.levels)]
            if len(new):
                self.new_rows[name] += len(new)
                found = Counter(new.value_counts().nlargest(_MAX_NEW_LEVELS).to_dict())
                merged = self.new_levels[name] + found
                self.new_levels[name] = Counter(dict(merged.most_common(_MAX_NEW_LEVELS)))

    def _add_to_sample(self, features: Features, lots: Floats) -> None:
        """Every row draws a lot, and those with the lowest so far are kept."""
        encoding, held = self.model.encoding, len(self._lots)
        lots = np.concatenate([self._lots, lots])
        kept = np.argsort(lots)[: min(_SAMPLE_ROWS, _SAMPLE_CELLS // encoding.width)]
        sample, is_new = np.empty((len(kept), encoding.width)), kept >= held
        sample[~is_new] = self.sample[kept[~is_new]]
        if is_new.any():
            sample[is_new] = encoding.transform(features.take(kept[is_new] - held))
        self.sample, self._lots = sample, lots[kept]
