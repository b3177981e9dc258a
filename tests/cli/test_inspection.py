from rich.console import Console

from rbfflow.cli.inspection import print_inspection
from rbfflow.sources import Source, inspect, read_dataset


def test_users_text_is_neither_markup_nor_terminal_codes(tmp_path):
    (tmp_path / "[red]t.csv").write_text("[/bold],[b]y\n1,\x1b[2J\n1,:smile:\n")
    console = Console(width=120)
    with console.capture() as printed:
        print_inspection(inspect(read_dataset(Source(data=f"{tmp_path}/[red]t.csv"))), console)
    for text in ("[red]t: 2 rows", "target [b]y", "\\x1b[2J", ":smile:", "no use: '[/bold]'"):
        assert text in printed.get()
