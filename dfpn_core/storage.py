"""Our own JSON and Parquet files. Reading one gives what was written, or names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter, ValidationError

from dfpn_core.checksums import BLANK_SEAL, SEAL_KEY, is_sound, seal_file
from dfpn_core.errors import DamagedError
from dfpn_core.location import Location

T = TypeVar("T")

# What Parquet's reader raises depends on which bytes it trips over.
PARQUET_ERRORS = OSError, ValueError, LookupError, TypeError, pa.ArrowException


def read_json(file: Location, kind: type[T], remedy: str) -> T:
    try:
        return TypeAdapter(kind).validate_json(_content(file, remedy))
    except ValidationError as error:
        raise DamagedError(file, remedy) from error


def moved(record: T, old: Location, new: Location) -> T:
    """A record that was written while the folder `new` was at `old`, with its paths put right."""
    adapter: TypeAdapter[Any] = TypeAdapter(type(record))
    result: T = adapter.validate_json(adapter.dump_json(record), context={"moved": (old, new)})
    return result


@contextmanager
def writing_parquet(file: Location, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    with file.writing() as draft:
        with pq.ParquetWriter(draft, schema) as writer:
            yield writer
            writer.add_key_value_metadata({SEAL_KEY: BLANK_SEAL})
        seal_file(draft)


def write_table(file: Location, table: pa.Table) -> None:
    with writing_parquet(file, table.schema) as writer:
        writer.write_table(table)


@contextmanager
def reading_parquet(file: Location, remedy: str) -> Iterator[pq.ParquetFile]:
    if not is_sound(content := _content(file, remedy)):
        raise DamagedError(file, remedy)
    try:
        yield pq.ParquetFile(pa.BufferReader(content))
    except PARQUET_ERRORS as error:
        raise DamagedError(file, remedy) from error


def _content(file: Location, remedy: str) -> bytes:
    try:
        return file.read_bytes()
    except FileNotFoundError as error:
        raise DamagedError(file, remedy) from error
