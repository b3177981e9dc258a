"""Scores, and the plots and tables made of them."""
