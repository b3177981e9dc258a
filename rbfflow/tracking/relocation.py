"""A SQLite store that was moved or copied. MLflow keeps absolute paths, and has no call to
change them, so it would look for models in the old folder and write new ones there."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from mlflow.utils.file_utils import local_file_uri_to_path

from rbfflow.data.errors import note

_OURS = re.compile(r"file:.*/artifacts/([0-9a-f]{12})")
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def follow_move(database: Path) -> None:
    """Point the store at the artifacts that lie beside it, in one transaction."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        locations = connection.execute("SELECT artifact_location FROM experiments").fetchall()
        moves = {old: new for (old,) in locations if (new := _new_place(old or "", database))}
        for old, new in moves.items():
            for table, column in _PATH_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": new},
                )
    if moves:
        note(f"The MLflow store was moved or copied. It now uses its files in {database.parent}.")


def _new_place(old: str, database: Path) -> str | None:
    if not (ours := _OURS.fullmatch(old)):
        return None
    new = database.parent / "artifacts" / ours[1]
    left_behind = Path(local_file_uri_to_path(old)).exists() and not new.exists()
    return None if left_behind or new.as_uri() == old else new.as_uri()
