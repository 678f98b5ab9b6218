"""Fetching a file over HTTP."""

import base64
import shutil
from http import HTTPStatus
from http.client import InvalidURL
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from components.events import note

_SILENCE_S = 60
# What a server says about a file -> how to ask whether it still holds.
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


def download(
    url: str, target: Path, conditions: dict[str, str] | None = None
) -> dict[str, str] | None:
    """Returns the conditions for next time; or None, writing nothing, if those given still hold."""
    parts = urlsplit(url)
    credentials, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl(), headers=conditions or {})
    if credentials:
        basic = base64.b64encode(unquote(credentials).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
    try:
        response = urlopen(request, timeout=_SILENCE_S)
    except InvalidURL:  # Its message would quote the whole address.
        raise OSError("the address has a space or another sign that must be escaped") from None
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
    if "://" not in url or url.startswith("s3://"):
        return url
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()
