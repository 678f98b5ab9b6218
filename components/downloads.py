"""Fetching a file over HTTP."""

import shutil
from http import HTTPStatus
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from components.events import note

_SILENCE_S = 60
# What a server says about a file -> how to ask whether it still holds.
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


def download(
    url: str, target: Path, conditions: dict[str, str] | None = None
) -> dict[str, str] | None:
    """Returns the conditions for next time; or None, writing nothing, if those given still hold."""
    try:
        response = urlopen(Request(url, headers=conditions or {}), timeout=_SILENCE_S)
    except HTTPError as error:
        if error.code == HTTPStatus.NOT_MODIFIED:
            return None
        raise
    note(f"Downloading {without_secrets(url)}")
    with response, target.open("wb") as stream:
        shutil.copyfileobj(response, stream)
        if response.length:
            raise OSError("the download is cut short")
    return {
        ask: response.headers[said] for said, ask in _CONDITIONS.items() if said in response.headers
    }


def without_secrets(url: str) -> str:
    """Signed links carry their keys in the query."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()
