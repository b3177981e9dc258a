"""The command line: arguments in, results out. Results go to stdout and all else to stderr."""

import errno
import os
import signal
import sys
import warnings
from collections.abc import Callable
from importlib.metadata import version
from io import TextIOWrapper
from typing import cast

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from rbfflow.cli import inspect, jobs, models, plugins, servers, terminal
from rbfflow.data.errors import InputError, Note, PluginError, listing
from rbfflow.jobs.results import JobFailedError

# Each imports numpy and the rest only when it is run, which keeps --help quick.
COMMANDS: dict[str, tuple[Callable[..., None], str]] = {
    "inspect": (inspect.inspect, "Show how a table is read: its columns, classes and warnings."),
    "train": (jobs.train, "Train a model, score it by cross-validation, and log the run."),
    "evaluate": (jobs.evaluate, "Score a trained model on a labeled table, and log the run."),
    "monitor": (jobs.monitor, "Look for drift in a table that has no labels, and log the run."),
    "predict": (jobs.predict, "Write a model's labels and probabilities for a table."),
    "decide": (
        models.decide,
        "Show what each threshold would flag, catch and cost, and choose one.",
    ),
    "explain": (
        models.explain,
        "Show what a model has learned, or what drove each row of a table.",
    ),
    "features": (
        models.features,
        "Write the columns that a model reads, with its history features.",
    ),
    "export": (models.export, "Write a model as an ONNX file."),
    "promote": (models.promote, "Approve a registered model's challenger, and make it champion."),
    "rollback": (
        models.rollback,
        "Make an earlier version of a registered model its champion again.",
    ),
    "run": (jobs.run, "Run a TOML job file now, such as a study that compares models."),
    "schedule": (servers.schedule, "Run job files on their schedules, as Prefect deployments."),
    "up": (servers.up, "Start a Prefect server and the MLflow UI for this folder."),
    "plugins": (plugins.plugins, "List the installed components, or show one's options."),
}
_SETTINGS = {
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}


def main() -> None:
    """Set this process up as the command's own, run the command, and exit."""
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    for stream in (sys.stdout, sys.stderr):
        # On Windows a redirected stream is cp1252, which cannot spell every label.
        cast(TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="backslashreplace")
    # Unwinding closes the run, removes half-written files and stops servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run_command(sys.argv[1:]))


def run_command(arguments: list[str]) -> int:
    """Run a command. Return 0 on success, 2 for a fault in the user's input, and 1 otherwise."""
    warnings.simplefilter("ignore")
    warnings.simplefilter("default", Note)
    warnings.showwarning = lambda message, *_, **__: terminal.print_note(str(message))
    try:
        _app()(arguments, exit_on_error=False, print_error=False)
    except UnusedCliTokensError as fault:
        extra = listing(fault.unused_tokens or ())
        terminal.print_error(f"Too many arguments: {extra}. A flag takes one value at most.")
        return 2
    except (InputError, CycloptsError) as fault:
        terminal.print_error(str(fault))
        return 2
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would complain at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (JobFailedError, PluginError) as fault:
        terminal.print_error(str(fault))
        return 1
    except OSError as fault:
        terminal.print_error(_in_words(fault))
        return 1
    except MemoryError as fault:
        terminal.print_error(f"Out of memory. {fault} Drop some columns, or lower --memory.")
        return 1
    except KeyboardInterrupt:
        terminal.print_error("Interrupted.")
        return 1
    return 0


def _in_words(fault: OSError) -> str:
    if fault.errno not in (errno.EACCES, errno.EROFS) or not isinstance(fault.filename, str):
        return str(fault)
    return (
        f"Cannot use {os.path.realpath(fault.filename)}: {str(fault.strerror).lower()}. Change its "
        "permissions, or choose a folder that you may write to. Runs are kept under the current "
        "folder, unless MLFLOW_TRACKING_URI names another store."
    )


def _app() -> App:
    app = App(
        name="rbfflow",
        help="Train radial basis function networks on imbalanced tables.",
        help_format="plaintext",
        version=lambda: version("rbfflow"),
        default_parameter=Parameter(negative=()),
        suppress_keyboard_interrupt=False,
        result_action="return_none",
    )
    for place, (name, (command, summary)) in enumerate(COMMANDS.items()):
        app.command(command, name=name, help=summary, sort_key=place)
    return app
