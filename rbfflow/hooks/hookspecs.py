"""The five hooks. Each returns components by name: classes whose keywords are their options."""

from collections.abc import Callable, Mapping

import pluggy

from rbfflow.hooks.protocols import Designer, Loader, Metric, Resampler, Solver

hookspec = pluggy.HookspecMarker("rbfflow")
hookimpl = pluggy.HookimplMarker("rbfflow")


@hookspec
def rbfflow_loaders() -> Mapping[str, Callable[..., Loader]]:
    """Loaders by name, which is also their scheme in `name:location`."""
    raise NotImplementedError


@hookspec
def rbfflow_resamplers() -> Mapping[str, Callable[..., Resampler]]:
    """Resamplers by name."""
    raise NotImplementedError


@hookspec
def rbfflow_designers() -> Mapping[str, Callable[..., Designer]]:
    """Designers by name."""
    raise NotImplementedError


@hookspec
def rbfflow_solvers() -> Mapping[str, Callable[..., Solver]]:
    """Solvers by name."""
    raise NotImplementedError


@hookspec
def rbfflow_metrics() -> Mapping[str, Callable[..., Metric]]:
    """Metrics by name."""
    raise NotImplementedError
