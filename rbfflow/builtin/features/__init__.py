"""The built-in feature builder."""

from collections.abc import Callable, Mapping

from rbfflow.builtin.features.history import EntityHistory
from rbfflow.plugin import FeatureBuilder, hookimpl


@hookimpl
def rbfflow_features() -> Mapping[str, Callable[..., FeatureBuilder]]:
    return {"history": EntityHistory}
