"""What the formats in XML share."""

import math
from typing import NoReturn
from xml.etree import ElementTree

from dfpn_core.data.formats.source import Read, require_utf8
from dfpn_core.data.listing import File


class _DoctypeError(ValueError):
    """Whatever the encoding."""


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, *declaration: object) -> NoReturn:
        raise _DoctypeError("it has a DOCTYPE, whose entities are not expanded")


def parse(file: File, read: Read) -> ElementTree.Element:
    """It raises ValueError for what is not XML."""
    content, parser = read(file).lstrip(), ElementTree.XMLParser(target=_WithoutEntities())
    try:
        return ElementTree.fromstring(content, parser)
    except _DoctypeError:
        raise
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        require_utf8(file, content.rstrip(b"\0"))
        raise ValueError(error) from error


def number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan


def is_true(text: str | None) -> bool:
    return (text or "").strip().lower() == "true" or number(text) > 0
