"""From what a user names as a source to the listing of its files."""

import posixpath
import re
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from dfpn_components.events import Events
from dfpn_components.storage.downloads import fetch_url
from dfpn_components.storage.s3 import Prefix, list_prefix
from dfpn_components.storage.workspace import Workspace
from dfpn_core.data.archives import Archive, mounted
from dfpn_core.data.formats import LABEL_SUFFIXES
from dfpn_core.data.formats.names import meaningful_parts
from dfpn_core.data.formats.yolo_config import YAML, names_files, settings_of, stated_splits
from dfpn_core.data.images import IMAGE_SUFFIXES
from dfpn_core.data.listing import File, Folder, Listing, list_folder
from dfpn_core.errors import UserError
from dfpn_core.links import public_part
from dfpn_core.location import S3_SCHEME, Location
from dfpn_core.outputs import results_in

_DESCRIBING = ".json", ".xml", *YAML
_FEW_NOTES = 3  # A README and a licence may lie beside archives without being labels.


def list_source(source: str, workspace: Workspace, events: Events) -> Listing:
    """A folder, a zip or the file that describes a set, here or in S3; or a zip's URL."""
    if source.startswith(("http://", "https://")):
        return _from_url(source, workspace, events)
    location = Location.of(source)
    if source and Path(str(location)).is_dir():
        listing = list_folder(Path(str(location)))
    elif location.is_file() and PurePosixPath(location.name).suffix.lower() in _DESCRIBING:
        return _described_by(location, workspace)
    elif location.is_file():
        return _from_zip(location, workspace)
    elif location.is_remote:
        listing = list_prefix(location)
    else:
        raise UserError(
            f"There is no folder, zip or ingested version '{source}'. Give a folder or a zip of "
            "labelled images, its http(s):// or s3:// address, or a version."
        )
    return _with_archives(_without(listing, workspace), workspace, events)


def _without(listing: Listing, workspace: Workspace) -> Listing:
    """Our own files, where they lie inside the source."""
    tops = (f"{place}/" for place in (workspace.home, workspace.storage))
    ours = tuple(
        top.removeprefix(f"{listing.origin}/")
        for top in tops
        if top.startswith(f"{listing.origin}/")
    )
    # Result files would pass for labels.
    results = {
        str(file)
        for folder in {file.folder for file in listing.files}
        if f"/{folder}".endswith("/visdrone")
        for file in results_in((Location(listing.origin) / folder).parent)
    }
    ours = tuple(filter(None, ours))
    files = [
        f for f in listing.files if not (f.path.startswith(ours) or (results and str(f) in results))
    ]
    return listing._replace(files=files)


def _described_by(place: Location, workspace: Workspace) -> Listing:
    """The set that a `data.yaml` or a file of labels describes, without any other description."""
    volume = (Prefix if place.is_remote else Folder)(str(place.parent))
    file = File.at(place.name, place.stamp().size, None, volume, place.name)
    roots = [place.parent, place.parent.parent][: 1 + (not meaningful_parts(place.parent.name))]
    settings = settings_of(file, File.read)
    if is_yaml := file.suffix in YAML:
        roots = [*_stated_roots(str(settings.get("path") or ""), place), *roots]
        if not place.is_remote:
            roots = _holding([entry for _, entry in stated_splits(settings)], roots) or roots
    for root in roots:
        # Its labels lie beside the images.
        root = Location(re.sub("/images(/[^/]+)?$", "", str(root)))
        listing = list_prefix(root) if root.is_remote else _folder_if_any(root)
        listing = _without(listing, workspace)
        if any(one.suffix in IMAGE_SUFFIXES for one in listing.files):
            break
    else:
        raise UserError(f"There are no images for {place} in {' or '.join(map(str, roots))}.")
    own = next((one for one in listing.files if str(one) == str(place)), file)
    namers = {one for one in names_files(listing) if "names" in settings or one.suffix in YAML}
    kept = (
        one
        for one in listing.files
        if one.suffix in IMAGE_SUFFIXES
        or (is_yaml and one.suffix in (".txt", ".names") and one not in namers)
    )
    return Listing.of(listing.origin, listing.name, [own, *kept])


def _stated_roots(path: str, file: Location) -> list[Location]:
    """Where Ultralytics may have meant `path:` to begin: beside the file, here, or in datasets/."""
    if not path:
        return []
    if file.is_remote:
        return [Location(S3_SCHEME + posixpath.normpath(f"{file.parent}/{path}"[len(S3_SCHEME) :]))]
    bases = Path(str(file.parent)), Path(), Path(str(file.parent), "datasets"), Path("datasets")
    return list(dict.fromkeys(Location.of(base / Path(path).expanduser()) for base in bases))


def _holding(entries: list[str], roots: list[Location]) -> list[Location]:
    """The folder that holds all of a set's splits, if they exist and some lie outside its root."""
    root = next(Path(str(one)) for one in roots if Path(str(one)).is_dir())
    paths = [path for one in entries if (path := Path(posixpath.normpath(root / one))).exists()]
    if all(path.is_relative_to(root) for path in paths):
        return []
    common = Path(posixpath.commonpath([one if one.is_dir() else one.parent for one in paths]))
    return [Location.of(common)] if len(common.parts) > 2 else []


def _folder_if_any(folder: Location) -> Listing:
    path = Path(str(folder))
    return list_folder(path) if path.is_dir() else Listing(str(folder), folder.name, [])


def _with_archives(listing: Listing, workspace: Workspace, events: Events) -> Listing:
    """Zips are read as folders, unless they seem to have been unpacked already."""
    zips = [file for file in listing.files if file.suffix == ".zip"]
    if not zips:
        return listing
    has_images = any(file.suffix in IMAGE_SUFFIXES for file in listing.files)
    labels = [file for file in listing.files if file.suffix in LABEL_SUFFIXES]
    if has_images and (len(labels) > _FEW_NOTES or any(file.suffix != ".txt" for file in labels)):
        names = ", ".join(file.path for file in zips)
        events.note(f"Archives beside unpacked data are not read: {names}")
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


def _from_url(link: str, workspace: Workspace, events: Events) -> Listing:
    try:
        file = fetch_url(workspace, events, link, may_change=True)
    except (OSError, HTTPException, ValueError) as error:
        raise UserError(f"Cannot download {public_part(link)}: {error}.") from None
    # Two links to one address may give different files.
    origin = link.replace("#link1", "")
    return Archive(file, origin).listing(PurePosixPath(urlsplit(link).path).stem)
