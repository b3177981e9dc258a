"""What a logged model needs to score where rbfflow is not installed: code and requirements."""

import hashlib
import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

import rbfflow

CODE = "code"
PYTHON_ENV = "python_env.yaml"
CONDA_ENV = "conda.yaml"
_PINNED = ("mlflow-skinny", "numpy", "pandas", "pyarrow", "scipy", "threadpoolctl")
_OWN_IMPORT = re.compile(rb"^(\s*from )rbfflow\b", re.MULTILINE)


def write_environment(folder: Path, with_code: bool) -> None:
    """rbfflow is never a requirement. It is not on PyPI, where its name could be anyone's."""
    advice = f"# First install rbfflow {version('rbfflow')} from its repository.\n"
    python = platform.python_version()
    (folder / "requirements.txt").write_text(_pins() + ("" if with_code else advice))
    (folder / PYTHON_ENV).write_text(
        f"python: {python}\nbuild_dependencies: [pip]\ndependencies: [-r requirements.txt]\n"
    )
    (folder / CONDA_ENV).write_text(
        "name: rbfflow-model\nchannels: [conda-forge]\n"
        f"dependencies: [python={python}, pip, {{pip: [-r requirements.txt]}}]\n"
    )


def write_code(folder: Path) -> str:
    """Copy the scoring modules, as a package that is named for its content. Returns that name.

    MLflow puts a model's code first on `sys.path`. Under our own name it would hide the installed
    rbfflow, and the code of any model of another version.
    """
    sources = _sources()
    package = "rbfflow_" + hashlib.sha256(repr(sources).encode()).hexdigest()[:12]
    for name, source in sources.items():
        path = folder / CODE / package / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_OWN_IMPORT.sub(rb"\1" + package.encode(), source))
    return package


@cache
def _pins() -> str:
    return "".join(f"{name}=={version(name)}\n" for name in _PINNED)


@cache
def _sources() -> dict[str, bytes]:
    root = Path(rbfflow.__file__).parent
    files = [*root.glob("data/**/*.py"), *root.glob("model/**/*.py"), root / "tracking/pyfunc.py"]
    return {"__init__.py": b"", "tracking/__init__.py": b""} | {
        file.relative_to(root).as_posix(): file.read_bytes()
        for file in sorted(files)
        if not file.name.startswith("onnx")
    }
