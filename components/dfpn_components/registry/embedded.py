"""The home's own MLflow database: built whole, checked, and at home wherever it is moved."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, unquote

from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from dfpn_core.errors import DamagedError
from dfpn_core.files import atomically

_SCHEME = "sqlite:///"
_ARTIFACTS = "/mlflow/artifacts/"
# MLflow records absolute addresses in these.
_ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def uri_of(database: Path) -> str:
    return _SCHEME + quote(str(database))


def names_database(uri: str, database: Path) -> bool:
    return uri.startswith(_SCHEME) and Path(unquote(uri[len(_SCHEME) :])).resolve() == database


def prepare(database: Path) -> None:
    """The caller holds a lock."""
    artifacts = database.with_name("artifacts")
    if not _is_sound(database):
        if any(artifacts.glob("*/*")):
            raise DamagedError(
                database,
                f"Restore it. Or move {database.parent} away to begin an empty registry; its "
                "models' folders are in its artifacts.",
            )
        if database.exists():
            database.replace(database.with_suffix(".broken"))
        with atomically(database) as draft:
            SqlAlchemyStore(uri_of(draft), artifacts.as_uri()).engine.dispose()
    _follow_move(database, f"{artifacts.as_uri()}/")


def _is_sound(database: Path) -> bool:
    """MLflow adds its default experiment once it has built every table."""
    if not database.is_file():
        return False
    try:
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            is_intact = connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
            return is_intact and bool(connection.execute("SELECT 1 FROM experiments").fetchone())
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_CANTOPEN")):
            raise
        return False


def _follow_move(database: Path, here: str) -> None:
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        places = connection.execute("SELECT artifact_location FROM experiments").fetchall()
        roots = {
            "".join(place.rpartition(_ARTIFACTS)[:2])
            for (place,) in places
            if place and place.startswith("file:") and _ARTIFACTS in place
        }
        for old in roots - {here}:
            for table, column in _ADDRESSES:
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"here": here, "old": old},
                )
