"""How well a recipe or a model does on rows that it has not seen, and whether to trust that."""
