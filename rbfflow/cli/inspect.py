"""rbfflow inspect"""

from rbfflow import sources
from rbfflow.cli import terminal
from rbfflow.cli.flags import Json, flags_of


@flags_of(sources.Source, "data", without=["password_secret"])
def inspect(source: sources.Source, *, json: Json = False) -> None:
    from rbfflow.cli.inspection import print_inspection

    inspection = sources.inspect(sources.read_dataset(source))
    if json:
        terminal.print_json(inspection.to_json())
    else:
        print_inspection(inspection, terminal.out)
