"""All rendering: summaries, plots and HTML pages."""
