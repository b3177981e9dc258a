"""Spreadsheet workbooks."""

import re
import zipfile
from dataclasses import dataclass
from datetime import date, time
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
from pydantic import NonNegativeInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.loaders.files import TEXT, expansion_limit, read_as, too_expanded
from rbfflow.builtin.loaders.layout import (
    SAMPLE_ROWS,
    find_layout,
    without_repeated_header,
    without_totals,
)
from rbfflow.plugin import InputError, Request, Table, listing, note, unknown

_MAX_CELLS = 100_000_000
_DIMENSION = re.compile(r'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')


@dataclass
class Workbook(BaseEstimator):
    """Reads one sheet of an Excel or OpenDocument workbook. Needs the extra rbfflow[excel].

    Args:
        sheet: The sheet's name. By default the visible sheet with the most cells.
        header: Whether the first row names the columns. By default, unless it looks like data.
        skip_rows: The number of rows above the table. By default a title is skipped.
        totals_row: Whether the last row holds totals. By default, if it starts with "Total".
    """

    suffixes: ClassVar[tuple[str, ...]] = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

    sheet: str | None = None
    header: bool | None = None
    skip_rows: NonNegativeInt | None = None
    totals_row: bool | None = None

    def load(self, request: Request) -> Table:
        path = Path(request.location)
        sheet, rows = self._read(path, request.reading.get("sheet"))
        skipped = self.skip_rows or 0
        sample = [list(map(_text, row)) for row in rows[skipped : skipped + SAMPLE_ROWS]]
        layout = find_layout(sample, path.name, request, self.header, self.skip_rows is not None)
        body = rows[skipped + layout.above_data :]
        cells = pd.DataFrame(body, columns=range(len(layout.names)), dtype=object)
        cells = without_repeated_header(cells, layout, path.name)
        cells = without_totals(cells, path.name, self.totals_row)
        frame = pd.DataFrame({column: _typed(cells[column]) for column in cells})
        frame.columns = layout.names
        reading = {"sheet": sheet, "header": layout.header, "skip_rows": skipped + layout.above}
        return Table(frame, path.stem, reading=reading)

    def _read(self, path: Path, trained_on: str | None) -> tuple[str, list[list[Any]]]:
        try:
            import python_calamine as calamine
        except ImportError:
            raise InputError("To read workbooks, run: pip install 'rbfflow[excel]'") from None
        with read_as("a workbook", path):
            _check_size(path)
            # From an open file, the format is told by the content: many an .xls is an .xlsx.
            with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
                visible = calamine.SheetVisibleEnum.Visible
                names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
                by_key = {name.strip().casefold(): name for name in book.sheet_names}
                if self.sheet is not None:
                    if self.sheet.strip().casefold() not in by_key:
                        raise unknown("sheet", self.sheet, book.sheet_names)
                    names = [by_key[self.sheet.strip().casefold()]]
                sheets = [book.get_sheet_by_name(name) for name in names or book.sheet_names]
                sheets = [sheet for sheet in sheets if sheet.height]
                if not sheets:
                    raise InputError(f"{path.name} is empty.")
                chosen = max(sheets, key=lambda s: (s.name == trained_on, s.height * s.width))
                if len(sheets) > 1:
                    note(
                        f"Of the sheets {listing(sheet.name for sheet in sheets)} in {path.name}, "
                        f"{chosen.name!r} was read. Name another with --sheet."
                    )
                return chosen.name, chosen.to_python(skip_empty_area=False)


def _check_size(path: Path) -> None:
    """Refuse a workbook that would expand beyond memory, before calamine opens it."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > expansion_limit(path):
                raise too_expanded(path)
            for name in archive.namelist():
                with archive.open(name) as part:
                    corner = _DIMENSION.search(part.read(2**11).decode("latin-1"))
                # calamine allocates every cell up to the last, and aborts if it cannot.
                if corner and _column_number(corner[1]) * int(corner[2]) > _MAX_CELLS:
                    raise InputError(
                        f"A sheet of {path.name} reaches the cell {corner[1]}{corner[2]}, and the "
                        f"limit is {_MAX_CELLS:,} cells. Delete what lies around the table."
                    )


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _typed(cells: pd.Series) -> pd.Series:
    """Return a column as numbers or dates if all of its cells are, and else as text."""
    cells = cells.where(cells != "")
    kind = pd.api.types.infer_dtype(cells)
    if kind in ("date", "datetime"):
        return pd.to_datetime(cells)
    if kind in ("floating", "integer", "mixed-integer-float"):
        return cells.astype(float)
    text = cells.map(_text, na_action="ignore").astype(TEXT)
    # As text, the point of 1.125 could be taken for one that groups thousands.
    fractions = [isinstance(cell, float) and cell % 1 > 0 for cell in cells]
    return cells.where(fractions, text.to_numpy(object, na_value=None)) if any(fractions) else text


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
