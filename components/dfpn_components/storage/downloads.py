"""Files from HTTP addresses, kept once each however their links are signed."""

import base64
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.client import InvalidURL
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from pydantic import BaseModel

from dfpn_components.events import Events
from dfpn_components.storage.locks import exclusively
from dfpn_components.storage.workspace import Workspace
from dfpn_core.checksums import checksum
from dfpn_core.errors import DamagedError
from dfpn_core.files import DRAFT, atomically
from dfpn_core.hashing import content_name, file_hash
from dfpn_core.links import public_part, revealed
from dfpn_core.location import Location
from dfpn_core.storage import read_json

_SILENCE_S = 60
# What a server says about a file -> how to ask whether it still holds.
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
# Where an address states its file's SHA-256, or the start of it: as for pip, and for torch's hub.
_PUBLISHED = re.compile(r"#sha256=([0-9a-fA-F]{8,64})$|-([0-9]*[a-f][0-9a-f]*)(?<=\w{8})\.pth$")


class _Kept(BaseModel):
    name: str  # Its checksum, and the address's suffix.
    query: str  # A hash.
    conditions: dict[str, str]


def fetch_url(
    workspace: Workspace,
    events: Events,
    link: str,
    may_change: bool,
    require_sound: Callable[[Path], object] = lambda file: None,
) -> Path:
    """A copy in the cache. If the file `may_change`, the server is asked each time."""
    address, query = public_part(link), content_name([urlsplit(revealed(link)).query])
    folder = workspace.cache.folder / "downloads" / content_name([address])
    suffix, record = PurePosixPath(urlsplit(address).path).suffix, folder / "kept.json"
    with exclusively(record, events, f"Waiting for another process to download {address}."):
        kept, conditions = _kept(record), {}
        if kept and kept.query == query and not may_change:
            return folder / kept.name
        if kept:  # Another query may mean another file, of which a date would prove nothing.
            asked = kept.conditions.items()
            conditions = {k: v for k, v in asked if kept.query == query or k == "If-None-Match"}
        for draft in folder.glob(f"{DRAFT}*"):  # Of a download that was killed.
            draft.unlink()
        with suppress(_UnchangedError), atomically(new := folder / f"new{suffix}") as draft:
            conditions = _download(link, draft, conditions, events)
            _require_published(address, draft)
            require_sound(draft)
        name = kept.name if kept and not new.exists() else checksum(new) + suffix
        if new.exists():
            new.replace(folder / name)
        Location.of(record).write(
            _Kept(name=name, query=query, conditions=conditions).model_dump_json()
        )
        if kept and kept.name != name and may_change:
            (folder / kept.name).unlink()
    return folder / name


class _UnchangedError(Exception):
    """The server says that the conditions still hold."""


def _kept(record: Path) -> _Kept | None:
    with suppress(DamagedError, FileNotFoundError):
        kept = read_json(Location.of(record), _Kept, remedy="")
        return kept if kept.name.startswith(checksum(record.with_name(kept.name))) else None
    return None


def _require_published(address: str, file: Path) -> None:
    published = _PUBLISHED.search(address)
    if published and not file_hash(file).startswith((published[1] or published[2]).lower()):
        raise OSError("the download does not have the SHA-256 that its address states")


def _download(
    link: str, target: Path, conditions: dict[str, str], events: Events
) -> dict[str, str]:
    """Returns the conditions for next time."""
    parts = urlsplit(revealed(link))
    credentials, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host, fragment="").geturl(), headers=conditions)
    if credentials:
        basic = base64.b64encode(unquote(credentials).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
    try:
        response = urlopen(request, timeout=_SILENCE_S)
    except InvalidURL:  # Its message would quote the whole address.
        raise OSError("the address has a space or another sign that must be escaped") from None
    except HTTPError as error:
        if error.code == HTTPStatus.NOT_MODIFIED and conditions:
            raise _UnchangedError from None
        raise
    events.note(f"Downloading {public_part(link)}")
    with response, target.open("wb") as stream:
        shutil.copyfileobj(response, stream)
        if response.length:
            raise OSError("the download is cut short")
    return {
        ask: response.headers[said] for said, ask in _CONDITIONS.items() if said in response.headers
    }
