"""The files from which MLflow, or pip, builds an environment that serves a logged model."""

import base64
import hashlib
import io
import platform
import zipfile
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path

import rbfflow

PYTHON_ENV = "python_env.yaml"
CONDA_ENV = "conda.yaml"
# What a prediction passes through.
_PINNED = ("mlflow", "numpy", "pandas", "scikit-learn", "scipy")
_WHEEL = "Wheel-Version: 1.0\nGenerator: rbfflow\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_environment(folder: Path, with_wheel: bool) -> None:
    """rbfflow goes in as a wheel. It is not on PyPI, where its name could be anyone's package."""
    if with_wheel:
        name, content = _wheel()
        (folder / "wheels").mkdir()
        (folder / "wheels" / name).write_bytes(content)
        ours = f"wheels/{name}"
    else:
        ours = (
            f"# First install rbfflow {version('rbfflow')} from its repository. It is not on PyPI."
        )
    python = platform.python_version()
    (folder / "requirements.txt").write_text(f"{_pins()}{ours}\n")
    (folder / PYTHON_ENV).write_text(
        f"python: {python}\nbuild_dependencies: [pip]\ndependencies: [-r requirements.txt]\n"
    )
    (folder / CONDA_ENV).write_text(
        "name: rbfflow-model\nchannels: [conda-forge]\n"
        f"dependencies: [python={python}, pip, {{pip: [-r requirements.txt]}}]\n"
    )


@cache
def _pins() -> str:
    return "".join(f"{name}=={version(name)}\n" for name in _PINNED)


@cache
def _wheel() -> tuple[str, bytes]:
    """The installed package, packed again. Its source tree may be gone, so nothing can build it."""
    installed, package = distribution("rbfflow"), Path(rbfflow.__file__).parent
    name = f"rbfflow-{installed.version}"
    members = {
        file.relative_to(package.parent).as_posix(): file.read_bytes()
        for file in sorted(package.rglob("*"))
        if file.is_file() and "__pycache__" not in file.parts
    }
    for file in ("METADATA", "entry_points.txt"):
        members[f"{name}.dist-info/{file}"] = (installed.read_text(file) or "").encode()
    members[f"{name}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{name}.dist-info/RECORD"
    lines = [f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in members.items()]
    members[record] = "".join([*lines, f"{record},,\n"]).encode()

    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in members.items():
            archive.writestr(path, data)
    return f"{name}-py3-none-any.whl", wheel.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
