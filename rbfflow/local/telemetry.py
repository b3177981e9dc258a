"""Prefect and MLflow both report their use to their makers, unless they are told not to."""

import os


def switch_telemetry_off() -> None:
    """Unless the user has chosen otherwise. Both libraries read these when they are imported."""
    os.environ.setdefault("DO_NOT_TRACK", "true")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
