"""The page itself."""

from dfpn_components.report.analysis import Analysis, svg_url
from dfpn_components.report.templates import rendered
from dfpn_components.results import Candidate, Outcome
from dfpn_core.evaluation.protocols import FEWEST_BOXES


def render(outcome: Outcome, challenger: Candidate, analysis: Analysis) -> str:
    plots = {
        c.version: svg_url(c.search.plot.read_bytes().decode())
        for c in outcome.candidates
        if c.search
    }
    return rendered(
        "page",
        **dict(outcome),
        crops=analysis.doubtful,
        challenger=challenger,
        analysis=analysis,
        plots=plots,
        fewest_boxes=FEWEST_BOXES,
    )
