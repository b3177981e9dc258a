"""The decide stage: a threshold and a calibration, from the most honest scores that are due."""

import numpy as np

from rbfflow.builtin.sampling import balanced_sample
from rbfflow.core.arrays import Floats
from rbfflow.core.errors import collected_notes, note
from rbfflow.core.network import Network
from rbfflow.core.training import Context, HeldOut, Rows
from rbfflow.learning import stages
from rbfflow.learning.calibration import Calibration, calibrate
from rbfflow.learning.evidence import Evidence
from rbfflow.learning.inner_folds import InnerFolds
from rbfflow.learning.plan import Plan

# More held-out rows of each class than this no longer move a threshold.
_ENOUGH_HELD_OUT = 1_000
_MOST_ROWS = 40_000


def decide(
    original: Rows,
    network: Network,
    held_out: HeldOut | None,
    folds: InnerFolds,
    plan: Plan,
    positive: int,
    context: Context,
) -> tuple[Floats, Calibration]:
    """The threshold's offsets and the calibration.

    With the threshold `none` no label depends on these scores, so no inner folds are paid for.
    """
    tuned = plan.threshold.name != "none"
    if held_out is None and tuned:
        held_out = _cross_validate(folds, plan, context)
    if held_out is not None and positive in held_out.y and (held_out.y != positive).any():
        evidence = Evidence(held_out.y, held_out.outputs, original.counts)
    else:
        if tuned:
            note("Too few rows to hold any out, so the threshold was set on the training rows.")
        sample = balanced_sample(original.y, _MOST_ROWS, context.rng)
        evidence = Evidence(
            original.y[sample], network.outputs(original.X[sample]), original.counts
        )
    return plan.threshold.instance.offsets(evidence, positive), calibrate(evidence)


def _cross_validate(folds: InnerFolds, plan: Plan, context: Context) -> HeldOut | None:
    classes, outputs = [], []
    for fold in folds:
        with collected_notes():
            design = stages.design(fold.train, plan, context)
            solution = stages.solve(fold.train, design, plan, context)
        network = Network(design.units, solution.weights, solution.bias)
        classes.append(fold.held_out.y)
        outputs.append(network.outputs(fold.held_out.X))
        counts = np.bincount(np.concatenate(classes), minlength=fold.train.n_classes)
        if counts.min() >= _ENOUGH_HELD_OUT:
            break
    return HeldOut(np.concatenate(classes), np.concatenate(outputs)) if classes else None
