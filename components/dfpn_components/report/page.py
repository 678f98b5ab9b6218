"""The page itself."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from dfpn_components.report.analysis import Analysis, svg_url
from dfpn_components.results import Candidate, Outcome
from dfpn_core.evaluation.protocols import FEWEST_BOXES
from dfpn_core.scores import percent, points
from dfpn_core.text import printable


def render(outcome: Outcome, challenger: Candidate, analysis: Analysis) -> str:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"percent": percent, "points": points}
    template = files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    plots = {
        c.version: svg_url(c.search.plot.read_bytes().decode())
        for c in outcome.candidates
        if c.search
    }
    return environment.from_string(template).render(
        dict(outcome),
        challenger=challenger,
        analysis=analysis,
        plots=plots,
        fewest_boxes=FEWEST_BOXES,
    )
