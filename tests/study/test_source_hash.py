import importlib
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

import rbfflow
from rbfflow.plugin.components import Component
from rbfflow.study.source_hash import source_hash
from rbfflow.training.plan import choose

FILES = {
    "kit/__init__.py": "from kit import other",
    "kit/method.py": "import numpy, beside\nfrom . import part\n\ndef make():\n    import kit.lazy",
    "kit/part.py": "from .deep.inner import SIZE",
    "kit/deep/inner.py": "SIZE = 1",
    "kit/lazy.py": "",
    "kit/other.py": "",
    "beside.py": "",
}


@pytest.fixture
def component(tmp_path, monkeypatch):
    for name, source in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield Component("designer", "mine", partial(importlib.import_module("kit.method").make), "kit")
    for name in [name for name in sys.modules if name.split(".")[0] in ("kit", "beside")]:
        del sys.modules[name]


def files_that_matter(component, root, pattern):
    matter = set()
    for file in root.glob(pattern):
        before = source_hash(component)
        file.write_text(file.read_text() + "\nEDITED = True\n")
        if source_hash(component) != before:
            matter.add(file.relative_to(root).as_posix())
    return matter


def test_a_plugin_is_its_module_and_what_that_imports(component, tmp_path):
    unrelated = {"kit/__init__.py", "kit/other.py"}
    assert files_that_matter(component, tmp_path, "**/*.py") == FILES.keys() - unrelated
    assert "kit.lazy" not in sys.modules


def test_a_built_in_does_not_depend_on_its_neighbors_or_the_core(tmp_path, monkeypatch):
    lms = choose("solver", "lms").component
    copy = shutil.copytree(Path(rbfflow.__file__).parent, tmp_path / "rbfflow")
    monkeypatch.setattr(rbfflow.__spec__, "submodule_search_locations", [str(copy)])
    matter = files_that_matter(lms, copy, "builtin/solvers/*.py")
    assert {"builtin/solvers/lms.py", "builtin/solvers/lms_loop.py"} <= matter
    assert not {"builtin/solvers/svd.py", "builtin/solvers/__init__.py"} & matter
    assert not files_that_matter(lms, copy, "p*.py")
