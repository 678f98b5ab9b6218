"""From what a user names as a source to the listing of its files."""

import json
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from components.events import note
from components.s3 import list_prefix
from components.workspace import Workspace
from dfpn_core.data.archives import Archive, mounted
from dfpn_core.data.formats import LABEL_SUFFIXES
from dfpn_core.data.images import IMAGE_SUFFIXES
from dfpn_core.data.listing import Listing, list_folder
from dfpn_core.errors import UserError
from dfpn_core.hashing import content_name
from dfpn_core.location import Location

_FEW_NOTES = 3  # A README and a licence may lie beside archives without being labels.


def list_source(source: str, workspace: Workspace) -> Listing:
    """`source` is a folder or a zip, here or in S3, or a zip's URL."""
    if source.startswith(("http://", "https://")):
        return _from_url(source, workspace)
    location = Location.of(source)
    if source and Path(str(location)).is_dir():
        listing = list_folder(Path(str(location)))
    elif location.is_file():
        return _from_zip(location, workspace)
    elif location.is_remote:
        listing = list_prefix(location)
    else:
        raise UserError(
            f"There is no folder, zip or ingested version '{source}'. Give a folder or a zip of "
            "labelled images, its http(s):// or s3:// address, or a version."
        )
    return _with_archives(_without(listing, workspace), workspace)


def _without(listing: Listing, workspace: Workspace) -> Listing:
    """Our own files, where they lie inside the source."""
    tops = (f"{place}/" for place in (workspace.home, workspace.storage))
    ours = tuple(
        top.removeprefix(f"{listing.origin}/")
        for top in tops
        if top.startswith(f"{listing.origin}/")
    )
    return listing._replace(
        files=[f for f in listing.files if not f.path.startswith(tuple(filter(None, ours)))]
    )


def _with_archives(listing: Listing, workspace: Workspace) -> Listing:
    """Zips are read as folders, unless they seem to have been unpacked already."""
    zips = [file for file in listing.files if file.suffix == ".zip"]
    if not zips:
        return listing
    has_images = any(file.suffix in IMAGE_SUFFIXES for file in listing.files)
    labels = [file for file in listing.files if file.suffix in LABEL_SUFFIXES]
    if has_images and (len(labels) > _FEW_NOTES or any(file.suffix != ".txt" for file in labels)):
        note(f"Archives beside unpacked data are not read: {', '.join(file.path for file in zips)}")
        return listing
    inside = (mounted(_from_zip(Location(str(file)), workspace), file) for file in zips)
    files = [
        *(file for file in listing.files if file not in zips),
        *(f for some in inside for f in some),
    ]
    return Listing.of(listing.origin, listing.name, files)


def _from_zip(location: Location, workspace: Workspace) -> Listing:
    return Archive(workspace.fetch(location), str(location)).listing(
        PurePosixPath(location.name).stem
    )


def _from_url(url: str, workspace: Workspace) -> Listing:
    from components.downloads import download, without_secrets
    from components.locks import exclusively

    origin = without_secrets(url)
    folder = workspace.cache.folder / "downloads" / content_name([url])
    file, draft, conditions = folder / "source.zip", folder / "draft", folder / "conditions.json"
    with exclusively(file, f"Waiting for another process to download {origin}."):
        known = (
            json.loads(conditions.read_text()) if file.exists() and conditions.exists() else None
        )
        try:
            latest = download(url, draft, known)
        except (OSError, HTTPException, ValueError) as error:
            raise UserError(f"Cannot download {origin}: {error}.") from error
        if latest is not None:
            draft.replace(file)
            conditions.write_text(json.dumps(latest))
        return Archive(file, origin).listing(PurePosixPath(urlsplit(url).path).stem)
