"""What each threshold would flag, catch and cost, and moving a model's threshold."""
