"""The stages that follow the encoding and the resampling: design, solve and decide."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize

from rbfflow.data.arrays import Floats
from rbfflow.data.errors import InputError, collected_notes, note
from rbfflow.data.sampling import balanced_sample
from rbfflow.model.decision import Calibration, log_softmax
from rbfflow.model.encoding import Encoding
from rbfflow.model.held_out import ValidationScores
from rbfflow.model.network import Network
from rbfflow.model.parallel import SERIAL_BLAS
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
    check_design,
    check_offsets,
    check_solution,
    checked,
    wrap_plugin_errors,
)
from rbfflow.plugin.hookspecs import Threshold
from rbfflow.training.encoders import ENCODERS
from rbfflow.training.plan import Choice, Plan
from rbfflow.training.resampling import resample
from rbfflow.training.splits import Fold, inner_splits
from rbfflow.training.training_set import TrainingSet

_MAX_KEPT_CELLS = 5_000_000


class InnerFolds(Sequence[InnerFold]):
    """Each fold learns its encoding and is resampled from its own training rows, on first use."""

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
        """The training set as encoded in X, with these folds if leave-one-out would flatter."""
        y, labels = self._training_set.y, self._training_set.labels
        dependent = not self._training_set.dependence.independent
        leaks = ENCODERS[self._plan.encoding].leaks_labels(self._encoding)
        needed = dependent or self._plan.resamples or leaks
        weights, horizons = self._training_set.sample_weight, self._encoding.horizons
        return Rows(X, y, len(labels), self if needed else None, labels, weights, horizons)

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
        return inner_splits(self._training_set.y, self._training_set.dependence, self._seed)

    def _build(self, split: Fold) -> InnerFold:
        whole, plan, seed = self._training_set, self._plan, self._seed
        train, classes = whole.take(split.train), len(whole.classes)
        encoding, X = ENCODERS[plan.encoding].relearn(self._encoding, train, seed)
        rows = InnerFolds(train, encoding, plan, seed, self._root).rows(X)
        with collected_notes():  # They would repeat the whole's, with other figures.
            rows = resample(rows, plan, seed, self._root)
        held_out = encoding.transform(whole.features.take(split.held_out))
        y, weights = whole.y[split.held_out], whole.weights_of(split.held_out)
        return InnerFold(rows, Rows(held_out, y, classes, sample_weight=weights))


MAX_UNITS = 10_000
MAX_ACTIVATIONS = 2 * 10**10


def design(rows: Rows, plan: Plan, context: Context) -> Design:
    check_asked_size(plan, len(rows))
    solver = checked(plan.solver.instance, plan.solver)
    with wrap_plugin_errors(f"{plan.designer}, given the solver {plan.solver.name!r},", "design"):
        result = plan.designer.instance.design(rows, solver, context)
        check_design(result, rows)
    return result


def solve(rows: Rows, design: Design, plan: Plan, context: Context) -> Solution:
    """The designer's own solution if it made one, else the solver's.

    Held-out outputs are kept only if they are honest for the whole network. A solver's are not
    when the units were placed knowing those rows' classes, or their copies.
    """
    designer, solution = plan.designer.instance, design.solution
    if solution is None:
        _check_size(len(design.units), len(rows))
        with wrap_plugin_errors(plan.solver, "solve"):
            solution = plan.solver.instance.solve(Problem(rows, design.units), context)
            check_solution(solution, len(design.units), rows)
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
    if units > MAX_UNITS or units * rows > MAX_ACTIVATIONS:
        raise InputError(
            f"{units:,} units on {rows:,} rows is past the limit of {MAX_UNITS:,} units and "
            f"{MAX_ACTIVATIONS:,} units × rows. Ask for fewer units, or undersample."
        )


# More held-out rows of each class than this no longer move a threshold.
_ENOUGH_HELD_OUT = 1_000
_MAX_ROWS = 40_000


def decide(
    original: Rows,
    network: Network,
    held_out: HeldOut | None,
    folds: InnerFolds,
    plan: Plan,
    positive: int,
    context: Context,
) -> tuple[Floats, Calibration, ValidationScores | None]:
    """The threshold's offsets, the calibration, and the scores behind both if they were held out.

    With the threshold `none` no label depends on these scores, so no inner folds are paid for.
    """
    # Outputs that came without their rows' weights would set both for another population.
    unweighted = held_out is not None and held_out.sample_weight is None
    unusable = unweighted and original.sample_weight is not None
    if unusable or (held_out is None and plan.tunes_threshold):
        held_out = _cross_validate(folds, plan, context)
    if held_out is not None and positive in held_out.y and (held_out.y != positive).any():
        y, outputs, weights = held_out.y, held_out.outputs, held_out.sample_weight
    else:
        if plan.tunes_threshold:
            note("Too few rows to hold any out, so the threshold was set on the training rows.")
        sample = original.take(balanced_sample(original.y, _MAX_ROWS, context.rng))
        y, outputs, weights = sample.y, network.outputs(sample.X), sample.sample_weight
        held_out = None
    validation = ValidationScores(y, outputs, original.totals, weights)
    offsets = fit_offsets(plan.threshold, validation, positive)
    calibration = calibrate(validation)
    calibration = recalibrate_in_the_large(calibration, len(y), network, original, context.rng)
    return offsets, calibration, None if held_out is None else validation


def fit_offsets(
    threshold: Choice[Threshold], validation: ValidationScores, positive: int
) -> Floats:
    with wrap_plugin_errors(threshold, "decide"):
        offsets = threshold.instance.offsets(validation, positive)
        check_offsets(offsets, len(validation.counts))
    return offsets.astype(np.float64)


def _cross_validate(folds: InnerFolds, plan: Plan, context: Context) -> HeldOut | None:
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


# Rows × classes. Only hundreds of classes come to more.
_MAX_OUTPUTS = 2_000_000
# The training rows that may set the intercepts. Fewer would flatter the network.
_FEWEST_ROWS, _MOST_ROWS = 40_000, 200_000


def calibrate(validation: ValidationScores, slope: float | None = None) -> Calibration:
    """The calibration of greatest likelihood. Its slope, unless given, keeps the rankings."""
    validation = validation.sample(_MAX_OUTPUTS // len(validation.counts), seed=0)
    counts, y = validation.counts, validation.y
    outputs = np.ascontiguousarray(validation.outputs.T, dtype=np.float64)
    outputs = outputs - outputs.mean(axis=0)
    # A few wild outputs, as an unpenalized solver can give, must not set the slope.
    reach = max(float(np.quantile(np.abs(outputs), 0.9)), 1e-3)
    outputs = (outputs / reach).clip(-20, 20)
    # Platt's targets fall just short of 0 and 1, which keeps separable classes' slope finite.
    doubt = 1 / (counts[y] / _one_row(validation) + 2)
    targets = np.tile(doubt / (len(counts) - 1), (len(counts), 1))
    targets[y, np.arange(len(y))] = 1 - doubt
    weights = validation.weights / counts.min()

    def loss(parameters: Floats) -> tuple[float, Floats]:
        logs = log_softmax(parameters[0] * outputs + parameters[1:, None])
        errors = (np.exp(logs) - targets) * weights
        gradient = np.append(np.vdot(errors, outputs), errors.sum(axis=1))
        return -float((targets * logs).sum(axis=0) @ weights), gradient

    start = np.append(1.0, np.log(counts / counts.sum()))
    slopes = (1e-3, None) if slope is None else (slope * reach, slope * reach)
    bounds = [slopes] + [(None, None)] * len(counts)
    with SERIAL_BLAS:
        best = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-8).x
    return Calibration(float(best[0] / reach), best[1:])


def recalibrate_in_the_large(
    calibration: Calibration, held_out: int, network: Network, rows: Rows, rng: np.random.Generator
) -> Calibration:
    """With intercepts fitted on the training rows, if those far outnumber the `held_out` ones.

    A rare class's mean probability rests on the few common rows that score high. A small sample
    has too many or too few of them, by a tenth or more.
    """
    size = min(len(rows), _MOST_ROWS, _MAX_OUTPUTS // rows.n_classes)
    if size < max(2 * held_out, _FEWEST_ROWS):
        return calibration
    drawn = balanced_sample(rows.y, size, rng)
    outputs = network.outputs_on_demand(len(drawn), lambda span: rows.X[drawn[span]])
    weights = None if rows.sample_weight is None else rows.sample_weight[drawn]
    scores = ValidationScores(rows.y[drawn], outputs, rows.totals, weights)
    return calibrate(scores, calibration.slope)


def _one_row(validation: ValidationScores) -> float:
    """The mean weight in the lightest class, which a doubt of one heavier row could swamp."""
    if validation.sample_weight is None:
        return 1.0
    here = validation.sampled > 0
    totals = np.bincount(validation.y, validation.sample_weight, len(here))
    return float((totals[here] / validation.sampled[here]).min())
