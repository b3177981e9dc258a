"""Prefect's API for one command, with no UI and no scheduler. Start it with `python -m`.

It loads at once, but touches nothing until a port is written to its standard input, and it ends
when that is closed. The system closes a pipe however its holder ends, even by `kill -9`.
"""

import os
import socket
import sys
import threading

import uvicorn

from rbfflow.flows.environment import long_lived_imports
from rbfflow.servers.processes import HOST, sole_prefect_start


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        with sole_prefect_start():
            await super().startup(sockets)


def main() -> None:
    with long_lived_imports():
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=True)
    if not (port := sys.stdin.readline()):
        return
    server = _Server(uvicorn.Config(app, HOST, int(port), access_log=False))

    def stop_with_holder() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=stop_with_holder, daemon=True).start()
    server.run()
    # All is written. The command is waiting, and need not wait for the interpreter to tidy up.
    os._exit(0)


if __name__ == "__main__":
    main()
