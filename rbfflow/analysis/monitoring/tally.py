"""What is kept of a table while it streams past a model: counts, and a sample of its rows."""

from collections import Counter

import numpy as np

from rbfflow.analysis.monitoring.scores import ScoreCounts, score_cuts, training_scores
from rbfflow.data.arrays import Floats
from rbfflow.data.features import Features, names_of
from rbfflow.model.model import Model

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
