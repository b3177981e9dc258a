"""The built-in loaders."""

from collections.abc import Callable, Mapping

from rbfflow.builtin.loaders.arff import Arff
from rbfflow.builtin.loaders.bundled import Bundled
from rbfflow.plugin import Loader, hookimpl


@hookimpl
def rbfflow_loaders() -> Mapping[str, Callable[..., Loader]]:
    return {"arff": Arff, "sklearn": Bundled}
