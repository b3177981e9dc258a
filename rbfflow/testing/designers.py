"""The contract of a designer."""

from dataclasses import replace

import numpy as np

from rbfflow.builtin.solvers import Ridge
from rbfflow.data.arrays import Floats
from rbfflow.data.errors import listing
from rbfflow.model.network import Network
from rbfflow.plugin.arguments import Context, Design, Problem, Rows, Solution
from rbfflow.plugin.contracts import check_design
from rbfflow.plugin.hookspecs import Designer, Solver
from rbfflow.testing import samples
from rbfflow.testing.requirements import (
    given,
    require,
    require_held_out,
    require_learned,
    require_repeated,
    require_unchanged,
)
from rbfflow.training.encoders import ENCODERS


class _BareSolver:
    """A solver with nothing beyond the protocol: no options, and no held-out outputs."""

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        weights = np.linalg.lstsq(problem.activations(), problem.rows.targets, rcond=1e-8)[0]
        return Solution(weights, np.zeros(problem.rows.n_classes))


def returns_a_valid_design(designer: Designer) -> None:
    """Centers are finite and widths positive, for two classes and for three."""
    for rows in samples.ordinary():
        _design(designer, rows)


def works_with_any_solver(designer: Designer) -> None:
    """It asks no more of a solver than `solve`."""
    with given("a solver that offers only the protocol"):
        _design(designer, samples.overlapping(), _BareSolver())


def copes_with_awkward_rows(designer: Designer) -> None:
    """It copes with awkward rows.

    Those have a constant column, repeated rows, one feature, more features than rows, a class of
    one row, inner folds that lack a class, or no inner folds.
    """
    for case, rows in samples.awkward().items():
        with given(case):
            _design(designer, rows)


def repeats_with_the_same_seed(designer: Designer) -> None:
    """Two calls with the same seed give the same arrays."""
    first, second = (_arrays(_design(designer, samples.overlapping())) for _ in range(2))
    require_repeated(first, second, "context.rng")


def leaves_its_input_alone(designer: Designer) -> None:
    """It writes into nothing that it was handed."""
    _design(designer, rows := samples.overlapping())
    require_unchanged(rows, samples.overlapping())


def separates_easy_classes(designer: Designer) -> None:
    """It reaches a balanced accuracy of 0.8 on two distant clouds."""
    design = _design(designer, rows := samples.blobs(60, 20))
    solution = design.solution or Ridge().solve(Problem(rows, design.units), samples.context())
    require_learned(rows, Network(design.units, solution.weights, solution.bias).outputs(rows.X))


def admits_to_reading_labels(designer: Designer) -> None:
    """If `reads_labels` is False, other labels give the same units."""
    if getattr(designer, "reads_labels", True):
        return
    rows = samples.overlapping()
    first, second = (_design(designer, replace(rows, y=y)).units for y in (rows.y, rows.y[::-1]))
    require(
        np.array_equal(first.centers, second.centers)
        and np.array_equal(first.widths, second.widths),
        "sets reads_labels to False, but its units change with the labels. Thresholds would be "
        "tuned on scores that are too good",
    )


def holds_rows_out_honestly(designer: Designer) -> None:
    """If it sets `holds_rows_out`, its held-out outputs do not predict random labels."""
    if getattr(designer, "holds_rows_out", False):
        solution = _design(designer, samples.noise()).solution
        require_held_out(solution.held_out if solution else None)


def keeps_the_constraints_that_it_claims_to(designer: Designer) -> None:
    """If it sets `keeps_constraints`, it keeps them, and still learns from those columns."""
    if not getattr(designer, "keeps_constraints", False):
        return
    # The only column that tells the classes apart is constrained, so a bell would learn nothing.
    rows = replace(samples.blobs(60, 30, features=1), directions={0: 1})
    with given("monotonic constraints"):
        _design(designer, samples.constrained())
        design = _design(designer, rows)
        solution = design.solution or Ridge().solve(Problem(rows, design.units), samples.context())
        network = Network(design.units, solution.weights, solution.bias)
        require_learned(rows, network.outputs(rows.X))


def prefers_a_known_encoding(designer: Designer) -> None:
    """Its `encoding` names an encoding."""
    encoding = getattr(designer, "encoding", "minmax")
    require(encoding in ENCODERS, f"prefers the encoding {encoding!r}, not {listing(ENCODERS)}")


def _design(designer: Designer, rows: Rows, solver: Solver | None = None) -> Design:
    design = designer.design(rows, solver or Ridge(), samples.context())
    check_design(design, rows)
    return design


def _arrays(design: Design) -> list[Floats]:
    weights = [design.solution.weights] if design.solution else []
    return [design.units.centers, design.units.widths, *weights]


CHECKS = (
    returns_a_valid_design,
    works_with_any_solver,
    copes_with_awkward_rows,
    repeats_with_the_same_seed,
    leaves_its_input_alone,
    separates_easy_classes,
    admits_to_reading_labels,
    holds_rows_out_honestly,
    keeps_the_constraints_that_it_claims_to,
    prefers_a_known_encoding,
)
