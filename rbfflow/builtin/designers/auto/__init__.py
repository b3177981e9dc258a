"""The default designer."""

from rbfflow.builtin.designers.auto.designer import Auto

__all__ = ["Auto"]
