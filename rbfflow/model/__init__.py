"""A trained model and its file: all that scoring needs."""
