"""Whether a new model should replace the champion, and whether the champion still holds."""
