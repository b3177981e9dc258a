"""Every public function has an example, and it runs."""

import doctest
import inspect
from importlib import import_module

import pytest

MODULES = ["rbfflow", "rbfflow.plugin", "rbfflow.testing", "rbfflow.flows"]


def public_functions():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            member = getattr(module, name)
            # A flow wraps its function.
            function = inspect.unwrap(getattr(member, "fn", member))
            if inspect.isfunction(function) or name == "RBFClassifier":
                yield pytest.param(function, id=f"{module.__name__}.{name}")


@pytest.mark.filterwarnings("default::rbfflow.Note")
@pytest.mark.parametrize("function", list(public_functions()))
def test_its_example_runs(function, project):
    [example] = doctest.DocTestFinder(recurse=False).find(function)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert outcome.attempted
    assert not outcome.failed
