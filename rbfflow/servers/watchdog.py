"""Runs a command until standard input gives a byte, or closes. Start it with `python -m`.

The system closes a pipe however its holder ends, so not even `kill -9` leaves a server behind.
Nor does it take a signal, which on Windows would end this process and spare its children.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

_STOP_SECONDS = 5
# A server ignores SIGTERM while it migrates its database, which its successor may want to do next.
_ABANDONED_SECONDS = 1


def main(command: list[str]) -> int:
    ended, abandoned = threading.Event(), threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ended.set())
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def wait_for_holder() -> None:
        if not os.read(0, 1):
            abandoned.set()
        ended.set()

    threading.Thread(target=wait_for_holder, daemon=True).start()
    while child.poll() is None and not ended.wait(0.2):
        pass
    stop_descendants(_ABANDONED_SECONDS if abandoned.is_set() else _STOP_SECONDS)
    return child.wait()


def stop_descendants(grace_seconds: float) -> None:
    """End every descendant, since `mlflow server` leaves the serving to a child."""
    family = psutil.Process().children(recursive=True)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                end(member)
        _, family = psutil.wait_procs(family, grace_seconds)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
