"""The contract of a threshold."""

from dataclasses import replace

import numpy as np

from rbfflow.data.arrays import Floats
from rbfflow.model.held_out import ValidationScores
from rbfflow.plugin.contracts import check_offsets
from rbfflow.plugin.hookspecs import Threshold
from rbfflow.testing.requirements import given, require

_ARRAYS = ("y", "outputs", "counts", "weights", "leads")


def returns_valid_offsets(threshold: Threshold) -> None:
    """It returns a finite offset for each of two or three classes."""
    _offsets(threshold, _sample(300, 60))
    _offsets(threshold, _sample(200, 40, 80))


def copes_with_awkward_scores(threshold: Threshold) -> None:
    """It copes with awkward scores.

    Those have one row a class, an absent class, row weights, or outputs that are constant, perfect
    or wholly wrong.
    """
    usual = _sample(300, 60)
    cases = {
        "a single row of each class": _sample(1, 1),
        "the same outputs for every row": replace(usual, outputs=np.zeros_like(usual.outputs)),
        "classes that do not overlap": replace(usual, outputs=np.eye(2)[usual.y]),
        "outputs that are always wrong": replace(usual, outputs=np.eye(2)[1 - usual.y]),
        "a class with no row here": replace(_sample(50, 20, 0), counts=np.array([50, 20, 1])),
        "rows with weights": replace(usual, sample_weight=np.linspace(0.1, 1.9, len(usual.y))),
    }
    for case, validation in cases.items():
        with given(case):
            _offsets(threshold, validation)


def gives_the_same_offsets_again(threshold: Threshold) -> None:
    """Two calls give the same offsets."""
    first, second = (_offsets(threshold, _sample(300, 60)) for _ in range(2))
    require(
        np.array_equal(first, second),
        "gave other offsets for the same scores. Seed any randomness, and keep nothing from one "
        "call to the next",
    )


def follows_the_positive_class(threshold: Threshold) -> None:
    """The threshold is the same in any order of the classes."""
    usual = _sample(300, 60)
    swapped = ValidationScores(1 - usual.y, usual.outputs[:, ::-1], usual.counts[::-1])
    first, second = _offsets(threshold, usual), _offsets(threshold, swapped, positive=0)
    require(
        np.isclose(first[1] - first[0], second[0] - second[1], atol=1e-3),
        "set another threshold when the positive class came first. Read the argument positive",
    )


def leaves_its_input_alone(threshold: Threshold) -> None:
    """It writes into nothing that it was handed."""
    handed, original = _sample(300, 60), _sample(300, 60)
    _offsets(threshold, handed)
    require(
        all(np.array_equal(getattr(handed, name), getattr(original, name)) for name in _ARRAYS),
        "wrote into the scores that it was handed, which the calibration reads too",
    )


def _sample(*counts: int) -> ValidationScores:
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    outputs = 1.5 * np.eye(len(counts))[y] + rng.normal(size=(len(y), len(counts)))
    return ValidationScores(y, outputs, np.array(counts))


def _offsets(threshold: Threshold, validation: ValidationScores, positive: int = 1) -> Floats:
    check_offsets(offsets := threshold.offsets(validation, positive), len(validation.counts))
    return offsets


CHECKS = (
    returns_valid_offsets,
    copes_with_awkward_scores,
    gives_the_same_offsets_again,
    follows_the_positive_class,
    leaves_its_input_alone,
)
