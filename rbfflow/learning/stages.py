"""The stages that make a network from encoded rows: resample, design and solve."""

import copy
from dataclasses import replace
from typing import Any

from rbfflow.core.errors import InputError
from rbfflow.core.training import Context, Design, Problem, Rows, Solution
from rbfflow.hooks.contracts import blaming, check_design, check_resampled, check_solution, checked
from rbfflow.learning.plan import Plan

MOST_UNITS = 10_000
MOST_ACTIVATIONS = 2 * 10**10


def resample(rows: Rows, plan: Plan, seed: int) -> Rows:
    if not plan.resamples:
        return rows
    resampler: Any = copy.deepcopy(plan.resampler.instance)
    if getattr(resampler, "random_state", seed) is None:
        resampler.random_state = seed
    with blaming(plan.resampler, "resample"):
        result = resampler.fit_resample(rows.X, rows.y)
        check_resampled(result, rows)
    return replace(rows, X=result[0], y=result[1])


def design(rows: Rows, plan: Plan, context: Context) -> Design:
    check_asked_size(plan, len(rows))
    solver = plan.solver.instance
    if plan.solver.component.package != "rbfflow":
        # So that a fault inside the designer's loop is laid at the solver's door.
        solver = checked(solver, plan.solver)
    with blaming(f"{plan.designer}, given the solver {plan.solver.name!r},", "design"):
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
        with blaming(plan.solver, "solve"):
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
    if units > MOST_UNITS or units * rows > MOST_ACTIVATIONS:
        raise InputError(
            f"{units:,} units on {rows:,} rows is past the limit of {MOST_UNITS:,} units and "
            f"{MOST_ACTIVATIONS:,} units × rows. Ask for fewer units, or undersample."
        )
