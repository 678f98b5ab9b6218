"""How each request for an ingest last ended."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import BaseModel

from dfpn_core.data.ingest.summary import Ingested
from dfpn_core.errors import DamagedError
from dfpn_core.location import Location
from dfpn_core.storage import read_json


class Finished(BaseModel):
    fingerprint: str | None
    result: Ingested
    places: list[str] | None = None  # The files that kept its splits. Dataset format 2 had none.

    @classmethod
    def at(cls, file: Location) -> "Finished | None":
        with suppress(DamagedError):  # The source is then read again.
            return read_json(file, cls, remedy="")
        return None

    @classmethod
    def all_in(cls, store: Location) -> Iterator["Finished"]:
        return filter(None, map(cls.at, (store / "sources").files(r"[0-9a-f]{16}\.json")))
