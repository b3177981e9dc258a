"""What is asked of a recipe or a trained model: scores, drift, promotion and reasons."""
