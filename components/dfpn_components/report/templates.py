"""Filling a page's template. Whatever users have named stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dfpn_core.scores import percent, points
from dfpn_core.text import printable


def rendered(template: str, /, **values: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"percent": percent, "points": points}
    return environment.get_template(f"{template}.html.jinja").render(values)
