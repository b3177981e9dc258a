"""From a user's source to a Dataset, and from predictions back to a file."""
