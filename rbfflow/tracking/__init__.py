"""Runs and models in MLflow. No other package imports it."""

from rbfflow.tracking.workspace import configure_clients

configure_clients()
