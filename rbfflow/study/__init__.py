"""Data sets × recipes on the same folds: the cells, their statistics and the report."""
