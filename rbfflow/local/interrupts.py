"""Ctrl-C for a command whose child processes must be stopped by it, and not by the terminal."""

import os
import signal
import sys
import threading


def turn_ctrl_c_into_sigterm() -> None:
    """From now on Ctrl-C is SIGTERM to this process, and nothing to those that it starts.

    Threads and processes inherit a blocked signal, so call this before any are started.
    """
    if sys.platform == "win32":
        return
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})

    def relay() -> None:
        while True:
            signal.sigwait({signal.SIGINT})
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=relay, daemon=True).start()
