"""From labeled rows to a model."""
