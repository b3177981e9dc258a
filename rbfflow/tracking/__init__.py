"""Runs and models in MLflow. No other package imports it."""

from rbfflow.local.telemetry import switch_telemetry_off

switch_telemetry_off()
