"""Runs and models in MLflow. No other package imports it."""

from rbfflow.tracking.workspace import switch_telemetry_off

switch_telemetry_off()
