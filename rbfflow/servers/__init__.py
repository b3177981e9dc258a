"""Prefect's and MLflow's servers as processes on this machine."""
