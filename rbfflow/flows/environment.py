"""Defaults for the settings that Prefect reads when it is imported."""

import os

from rbfflow.tracking.workspace import running_servers, switch_telemetry_off


def configure_prefect() -> None:
    switch_telemetry_off()
    # The temporary server migrates its database on first start, which can outlast Prefect's 20 s.
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
    # A user's own profile turns the temporary server off, even if it names no other.
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    if not os.environ.get("PREFECT_API_URL") and (servers := running_servers()):
        os.environ["PREFECT_API_URL"] = f"{servers.prefect}/api"
