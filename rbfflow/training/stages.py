"""The stages that follow the encoding and the resampling: design, solve and decide."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import rankdata

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.errors import InputError, collected_notes, note
from rbfflow.data.sampling import balanced_sample
from rbfflow.data.schema import Features
from rbfflow.model.decision import Calibration
from rbfflow.model.encoding import Encoding
from rbfflow.model.held_out import ValidationScores
from rbfflow.model.network import Network
from rbfflow.model.text import Vocabulary
from rbfflow.plugin.arguments import (
    Context,
    Design,
    HeldOut,
    InnerFold,
    Problem,
    Rows,
    Solution,
)
from rbfflow.plugin.contracts import (
    CheckedSolver,
    check_design,
    check_offsets,
    check_solution,
    wrap_plugin_errors,
)
from rbfflow.plugin.hookspecs import Threshold
from rbfflow.training import ties
from rbfflow.training.calibration import calibrate, recalibrate_in_the_large
from rbfflow.training.constraints import encoded_directions
from rbfflow.training.encoders import ENCODERS
from rbfflow.training.plan import Choice, Plan
from rbfflow.training.resampling import resample
from rbfflow.training.splits import PERIODS, Dependence, Fold, inner_splits
from rbfflow.training.training_set import TrainingSet

# An inner fold with more encoded cells than this is built anew at each use, to save memory.
_MAX_KEPT_CELLS = 5_000_000

_MAX_UNITS = 10_000
_MAX_ACTIVATIONS = 2 * 10**10
# More held-out rows of each class than this no longer move a threshold.
_ENOUGH_HELD_OUT = 1_000
# The training rows that the threshold is set on, when none could be held out.
_MAX_ROWS = 40_000
_MIN_LATER = 10
_LOTS_OF_GROUPS = 30


class InnerFolds(Sequence[InnerFold]):
    """The folds to tune on. Each is encoded and resampled from its own rows, on first use."""

    def __init__(
        self,
        training_set: TrainingSet,
        encoding: Encoding,
        plan: Plan,
        seed: int,
        root: TrainingSet | None = None,
    ) -> None:
        self._training_set, self._encoding = training_set, encoding
        self._plan, self._seed = plan, seed
        # Folds have folds of their own, and a sampler's options speak of the rows of the fit.
        self._root = training_set if root is None else root
        self._kept: dict[int, InnerFold] = {}

    def rows(self, X: Floats) -> Rows:
        """Wrap the encoded training set, with these folds if leave-one-out would overestimate."""
        y, labels = self._training_set.y, self._training_set.labels
        weights, directions = (
            self._training_set.sample_weight,
            encoded_directions(self._training_set),
        )
        # A constrained year goes on as it ended, since a forecast would undo its trend.
        horizons = {j: end for j, end in self._encoding.horizons.items() if j not in directions}
        names = self._encoding.inputs(self._training_set.schema.features)
        folds = self if self._guide_the_design else None
        return Rows(X, y, len(labels), folds, labels, weights, horizons, directions, names)

    @property
    def dependence(self) -> Dependence:
        return self._training_set.dependence

    @property
    def only_decide(self) -> bool:
        """Whether these are one fold of later rows, for the threshold and the calibration alone.

        Where the time was guessed, the units are designed on all periods alike. Tuned on early
        rows only, networks stop growing too soon, and score later rows worse.
        """
        return self.dependence.looks_ahead and not self._guide_the_design

    @property
    def _guide_the_design(self) -> bool:
        dependence = self.dependence
        is_ordered = dependence.times is not None and not dependence.looks_ahead
        leaks = ENCODERS[self._plan.encoding].leaks_labels(self._encoding)
        return is_ordered or dependence.groups is not None or self._plan.resamples or leaks

    def as_later(self, original: Rows) -> Floats:
        """Encode the first fold's held-out rows as the whole fit would, had they come after it."""
        index = self._splits[0].held_out
        index = index[:: 1 + len(index) // _MAX_ROWS]
        X = self._encoding.transform(self._as_scored(index))
        for term, span in zip(self._encoding.terms, self._encoding.term_spans, strict=True):
            # Entities come back, but a text does not, so it keeps its cross-fitted value.
            if isinstance(term, Vocabulary):
                X[:, span] = original.X[index, span]
        for column, horizon in self._encoding.horizons.items():
            X[:, column] = horizon
        return X

    def __len__(self) -> int:
        return len(self._splits)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        fold = self._kept.get(index) or self._build(self._splits[index])
        if fold.train.X.size <= _MAX_KEPT_CELLS:
            self._kept[index] = fold
        return fold

    @cached_property
    def _splits(self) -> list[Fold]:
        return inner_splits(self._training_set.y, self.dependence, self._seed, self.only_decide)

    def _as_scored(self, index: Ints) -> Features:
        features = self._training_set.features.take(index)
        if not self.dependence.fading:
            return features
        return Features.from_frame(self.dependence.as_scored(features.to_frame()), features.kinds)

    def _build(self, split: Fold) -> InnerFold:
        whole, plan, seed = self._training_set, self._plan, self._seed
        train, classes = whole.take(split.train), len(whole.classes)
        if self.only_decide:
            # Its dates must end where its rows do, for the held-out rows to count as later ones.
            with collected_notes():
                encoding, X = ENCODERS[plan.encoding].fit_transform(train, seed)
        else:
            encoding, X = ENCODERS[plan.encoding].relearn(self._encoding, train, seed)
        rows = InnerFolds(train, encoding, plan, seed, self._root).rows(X)
        with collected_notes():  # They would repeat the whole's, with other figures.
            rows = resample(rows, plan, seed, self._root)
        held_out = encoding.transform(self._as_scored(split.held_out))
        y, weights = whole.y[split.held_out], whole.weights_of(split.held_out)
        return InnerFold(rows, Rows(held_out, y, classes, sample_weight=weights))


def design(rows: Rows, plan: Plan, context: Context) -> Design:
    """Run the designer, and check what it returns."""
    check_asked_size(plan, len(rows))
    solver = CheckedSolver(plan.solver.instance, plan.solver)
    with wrap_plugin_errors(f"{plan.designer}, given the solver {plan.solver.name!r},", "design"):
        result = plan.designer.instance.design(rows, solver, context)
        check_design(result, rows)
    return result


def solve(rows: Rows, design: Design, plan: Plan, context: Context) -> Solution:
    """Return the designer's own solution if it made one, else the solver's.

    Held-out outputs are kept only if they are honest for the whole network. A solver's are not
    when the units were placed knowing those rows' classes, or their copies.
    """
    designer, solution = plan.designer.instance, design.solution
    if solution is None:
        _check_size(len(design.units), len(rows))
        with wrap_plugin_errors(plan.solver, "solve"):
            solution = plan.solver.instance.solve(Problem(rows, design.units), context)
            check_solution(solution, design.units, rows)
    elif getattr(designer, "holds_rows_out", False):
        return solution
    if rows.inner_folds is None and not getattr(designer, "reads_labels", True):
        return solution
    return replace(solution, held_out=None)


def check_asked_size(plan: Plan, rows: int) -> None:
    """Refuse, before any work, a number of units that these rows cannot be fitted with."""
    if isinstance(units := plan.designer.options.get("units"), int):
        _check_size(units, rows)


def _check_size(units: int, rows: int) -> None:
    if units > _MAX_UNITS or units * rows > _MAX_ACTIVATIONS:
        raise InputError(
            f"{units:,} units on {rows:,} rows exceeds the limit of {_MAX_UNITS:,} units and "
            f"{_MAX_ACTIVATIONS:,} units × rows. Ask for fewer units, or undersample."
        )


def decide(
    original: Rows,
    network: Network,
    held_out: HeldOut | None,
    folds: InnerFolds,
    plan: Plan,
    positive: int,
    context: Context,
) -> tuple[Floats, Calibration, ValidationScores | None]:
    """Fit the threshold's offsets and the calibration. Return the scores too, if held out."""
    # Outputs that came without their rows' weights would set both for another population.
    unweighted = held_out is not None and held_out.sample_weight is None
    unusable = unweighted and original.sample_weight is not None
    if unusable or (plan.needs_held_out and (held_out is None or _has_later_rows(folds, original))):
        held_out = _cross_validate(folds, plan, context)
        if held_out is not None and folds.only_decide:
            held_out = _on_scale_of(network.outputs(folds.as_later(original)), held_out)
    if held_out is not None and positive in held_out.y and (held_out.y != positive).any():
        y, outputs, weights = held_out.y, held_out.outputs, held_out.sample_weight
    else:
        if plan.needs_held_out:
            note(
                "Too few rows to hold any out, so the threshold and the probabilities were fitted "
                "on the training rows."
            )
        sample = original.take(balanced_sample(original.y, _MAX_ROWS, context.rng))
        y, outputs, weights = sample.y, network.outputs(sample.X), sample.sample_weight
        held_out = None
    validation = ValidationScores(y, outputs, original.totals, weights)
    # A group's equal rows are learned by heart, so the model's own score for them is too good.
    if held_out is not None and folds.dependence.groups is None:
        own = original.take(ties.sample_rows(original.y, original.X.shape[1]))
        validation = ties.restore_ties(validation, own.X, own.y, own.sample_weight, network.outputs)
    if not folds.dependence.independent:
        # Inner folds hold rows out in the order of their times or groups.
        in_time = folds.dependence.times is not None
        clusters = np.arange(len(y)) * (PERIODS if in_time else _LOTS_OF_GROUPS) // len(y)
        validation = replace(validation, clusters=clusters, in_time=in_time)
    offsets = fit_offsets(plan.threshold, validation, positive)
    calibration = calibrate(validation)
    # A network is surer of its own period than it should be of a later one.
    if folds.dependence.times is None:
        calibration = recalibrate_in_the_large(calibration, len(y), network, original, context.rng)
    return offsets, calibration, None if held_out is None else validation


def _has_later_rows(folds: InnerFolds, original: Rows) -> bool:
    """Test whether later rows must set the threshold, and are enough not to set it by luck."""
    enough = np.minimum(_MIN_LATER, original.counts // 4)
    return folds.only_decide and any((fold.held_out.counts >= enough).all() for fold in folds)


def _on_scale_of(own: Floats, held_out: HeldOut) -> HeldOut:
    """Keep the ranks of an earlier fit's outputs, and give them the spread of the model's `own`.

    The two fits have learned from different periods, so one threshold would flag other shares of
    the same rows.
    """
    theirs, own = (each - each.mean(axis=1, keepdims=True) for each in (held_out.outputs, own))
    shares = (rankdata(theirs, axis=0) - 0.5) / len(theirs)
    places = np.linspace(0, 1, len(own))
    outputs = [np.interp(s, places, np.sort(o)) for s, o in zip(shares.T, own.T, strict=True)]
    return replace(held_out, outputs=np.transpose(outputs))


def fit_offsets(
    threshold: Choice[Threshold], validation: ValidationScores, positive: int
) -> Floats:
    """Run a threshold rule, and check what it returns."""
    with wrap_plugin_errors(threshold, "decide"):
        offsets = threshold.instance.offsets(validation, positive)
        check_offsets(offsets, len(validation.counts))
    return offsets.astype(np.float64)


def _cross_validate(folds: InnerFolds, plan: Plan, context: Context) -> HeldOut | None:
    """Design and solve on the inner folds, until enough rows have been held out."""
    classes, outputs, weights = [], [], []
    for fold in folds:
        with collected_notes():
            designed = design(fold.train, plan, context)
            solution = solve(fold.train, designed, plan, context)
        network = Network(designed.units, solution.weights, solution.bias)
        classes.append(fold.held_out.y)
        outputs.append(network.outputs(fold.held_out.X))
        if fold.held_out.sample_weight is not None:
            weights.append(fold.held_out.sample_weight)
        counts = np.bincount(np.concatenate(classes), minlength=fold.train.n_classes)
        if counts.min() >= _ENOUGH_HELD_OUT:
            break
    if not classes:
        return None
    sample_weight = np.concatenate(weights) if weights else None
    return HeldOut(np.concatenate(classes), np.concatenate(outputs), sample_weight)
