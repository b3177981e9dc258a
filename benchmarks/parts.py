"""Which parts of a benchmark to run."""

import argparse
from collections.abc import Collection


def parse_with_parts(parser: argparse.ArgumentParser, known: Collection[str]) -> argparse.Namespace:
    """The arguments, whose `parts` are those named, or else all."""
    # Before Python 3.12, `choices` refuses an empty list.
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(known))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(known):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    arguments.parts = arguments.parts or list(known)
    return arguments
