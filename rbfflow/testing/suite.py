"""Which checks apply to a component."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pytest

from rbfflow.data.errors import collected_notes
from rbfflow.plugin.catalogue import METHODS
from rbfflow.plugin.contracts import BreachError
from rbfflow.testing import (
    designers,
    features,
    loaders,
    metrics,
    requirements,
    resamplers,
    solvers,
    thresholds,
)

CHECKS: dict[str, Sequence[Callable[..., None]]] = {
    "loader": loaders.CHECKS,
    "feature": features.CHECKS,
    "resampler": resamplers.CHECKS,
    "designer": designers.CHECKS,
    "solver": solvers.CHECKS,
    "metric": metrics.CHECKS,
    "threshold": thresholds.CHECKS,
}


@dataclass(frozen=True)
class Check:
    """One clause of a contract. Called with a component that breaks it, it fails the test."""

    function: Callable[..., None]
    arguments: tuple[object, ...] = ()

    @property
    def name(self) -> str:
        return self.function.__name__

    def __call__(self, component: object) -> None:
        __tracebackhide__ = True
        try:
            with collected_notes():
                self.function(copy.deepcopy(component), *self.arguments)
        except BreachError as breach:
            raise AssertionError(f"{type(component).__name__} {breach}.") from None


def parametrize_with_checks(
    components: Iterable[object], *, location: str = "", columns: Sequence[str] = ()
) -> pytest.MarkDecorator:
    """Make a test of every check that applies to each of these components.

    To refuse an awkward case with `InputError` passes. A later release may add checks.

    Args:
        components: Instances of any of the seven kinds.
        location: What the loaders among them are to read.
        columns: The columns that the metrics and feature builders among them read. Each is given
            positive numbers.

    Examples:
        >>> from rbfflow.builtin.solvers import SVD
        >>> @parametrize_with_checks([SVD(bias=True)])
        ... def test_contract(component, check):
        ...     check(component)
    """
    cases = [
        pytest.param(component, check, id=f"{type(component).__name__}-{check.name}")
        for component in components
        for check in checks_for(component, location, columns)
    ]
    return pytest.mark.parametrize(("component", "check"), cases)


def checks_for(component: object, location: str = "", columns: Sequence[str] = ()) -> list[Check]:
    """List the checks of every kind whose method the component has."""
    kinds = [kind for kind, method in METHODS.items() if hasattr(component, method)]
    if isinstance(component, type) or not kinds:
        raise TypeError(
            f"{component!r} is not a component. Give an instance, with one of the methods "
            f"{', '.join(METHODS.values())}."
        )
    given: dict[str, tuple[object, ...]] = {
        "loader": (location,),
        "metric": (columns,),
        "feature": (columns,),
    }
    of_kinds = [Check(check, given.get(kind, ())) for kind in kinds for check in CHECKS[kind]]
    return [*map(Check, requirements.CHECKS), *of_kinds]
