"""From labeled rows to a model, and from a model to its file."""
