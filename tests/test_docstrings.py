"""Every public function has an example, and it runs."""

import doctest
import inspect
from importlib import import_module

import pytest

pytestmark = pytest.mark.filterwarnings("default::rbfflow.Note")


def public_functions(*modules):
    for module in map(import_module, modules):
        for name in module.__all__:
            member = getattr(module, name)
            # A flow wraps its function.
            function = inspect.unwrap(getattr(member, "fn", member))
            if inspect.isfunction(function) or name == "RBFClassifier":
                yield pytest.param(function, id=f"{module.__name__}.{name}")


def assert_example_runs(function):
    [example] = doctest.DocTestFinder(recurse=False).find(function)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize(
    "function", list(public_functions("rbfflow", "rbfflow.plugin", "rbfflow.testing"))
)
def test_a_functions_example_runs(function, project):
    assert_example_runs(function)


@pytest.mark.parametrize("flow", list(public_functions("rbfflow.flows")))
@pytest.mark.usefixtures("undrawn")
def test_a_flows_example_runs(flow, project, prefect_api):
    assert_example_runs(flow)
