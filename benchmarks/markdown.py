"""Results as tables that can be pasted into the docs."""

import pandas as pd


def print_table(title: str, table: pd.DataFrame) -> None:
    cells = table.map(lambda value: f"{value:.3f}" if isinstance(value, float) else str(value))
    lines = [["", *map(str, cells.columns)], ["---"] * (1 + len(cells.columns))]
    lines += [[str(name), *row] for name, row in cells.iterrows()]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
