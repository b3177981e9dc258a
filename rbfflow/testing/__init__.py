"""The contract that each kind of component must keep, as pytest tests for plugin authors."""

from rbfflow.testing.suite import parametrize_with_checks

__all__ = ["parametrize_with_checks"]
