import importlib
import sys
import tomllib
from dataclasses import replace
from functools import partial

import pytest

import rbfflow
from rbfflow.plugin.components import Component
from rbfflow.plugin.provenance import code_digest, source_digest

FILES = {
    "kit/__init__.py": "",
    "kit/method.py": "import beside\ndef make(): ...",
    "kit/deep/never_imported.py": "",
    "lone.py": "def make(): ...",
    "beside.py": "",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, source in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in [name for name in sys.modules if name.split(".")[0] in ("kit", "lone", "beside")]:
        del sys.modules[name]


def component_in(module):
    return Component("designer", "mine", partial(importlib.import_module(module).make), "kit", "1")


@pytest.mark.parametrize("module", ["kit.method", "lone"])
def test_an_edit_counts_anywhere_in_the_components_own_package(folder, module):
    component, counted = component_in(module), set()
    for name, source in FILES.items():
        before = code_digest([component], source_digest)
        (folder / name).write_text(source + "\nEDITED = True\n")
        if code_digest([component], source_digest) != before:
            counted.add(name)
    assert counted == {name for name in FILES if name.startswith(module.split(".")[0])}


def test_a_components_version_and_the_source_of_rbfflow_count(folder, monkeypatch):
    component = component_in("lone")
    before = code_digest([component], source_digest)
    assert code_digest([replace(component, version="2")], source_digest) != before
    monkeypatch.setattr(rbfflow, "__path__", [*rbfflow.__path__, str(folder / "kit")])
    assert code_digest([component], source_digest) != before


def test_the_version_is_above_the_last_released(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    assert tuple(map(int, project["version"].split(".")[:3])) > (0, 1, 0)
