"""Recognising a folder's label format and reading it."""

import os
from collections import Counter
from pathlib import Path

from dfpn_core.data.formats import visdrone, voc
from dfpn_core.data.formats.source import Skipped, Source
from dfpn_core.data.images import IMAGE_SUFFIXES
from dfpn_core.errors import UserError
from dfpn_core.files import visible_files

_FORMATS = (visdrone, voc)


def read_source(root: Path) -> Source:
    files = visible_files(root)
    if unnamed := [file for file in files if not _is_text(file)]:
        raise UserError(f"The name {os.fsencode(unnamed[0])!r} is not UTF-8. Rename the file.")
    found = [reader for reader in _FORMATS if reader.annotation_files(files)]
    if not found:
        suffixes = Counter(file.suffix.lower() or "(no suffix)" for file in files)
        content = ", ".join(f"{count} {suffix}" for suffix, count in suffixes.most_common(5))
        raise UserError(
            f"{root} holds no labels that dfpn reads. Found: {content or 'no files'}. "
            f"Expected: {' or '.join(reader.LAYOUT for reader in _FORMATS)}."
        )
    if len(found) > 1:
        examples = " and ".join(str(reader.annotation_files(files)[0]) for reader in found)
        raise UserError(f"{root} mixes label formats ({examples}). Give a folder with only one.")

    source: Source = found[0].read(root, files)
    labelled = {image.file for image in source.images}
    source.skipped += (
        Skipped(str(file), "no usable annotation")
        for file in files
        if file.suffix.lower() in IMAGE_SUFFIXES and file not in labelled
    )
    return source


def _is_text(file: Path) -> bool:
    return str(file).encode(errors="ignore") == os.fsencode(file)
