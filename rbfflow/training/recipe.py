"""Which components to train with, as plain data."""

from pydantic import BaseModel, ConfigDict

# How many training rows a model keeps by default, to measure its explanations on.
KEEP_ROWS = 4_000


class Recipe(BaseModel):
    """Each component is `name` or `name:option=value,option=value`."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    encoding: str | None = None
    """minmax, standard, robust or hvdm. By default, the one that the designer prefers."""
    resampler: str = "none"
    """What re-balances the training rows."""
    designer: str = "auto"
    """What chooses the units, such as kmeans:units=20."""
    solver: str = "ridge"
    """What fits their weights."""
    threshold: str | None = None
    """none, gmean, f1, cost:ratio=R, recall:minimum=M, precision:minimum=M or budget:share=S.
    By default gmean with ridge, and none with other solvers."""
