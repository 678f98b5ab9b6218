"""Writing the page, and keeping it in storage and in MLflow."""

from datetime import UTC, datetime
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from components.registry.tracking import Registry
from components.report.advice import advice
from components.report.analysis import Analysis, analyse, svg_url
from components.results import Candidate, Failure, Outcome, Plan, Verdict
from components.workspace import Workspace
from dfpn_core.data.dataset import Dataset
from dfpn_core.evaluation.protocols import FEWEST_BOXES
from dfpn_core.evaluation.scores import percent, points
from dfpn_core.models.folder import ModelFolder
from dfpn_core.text import printable


def report(plan: Plan, entrants: list[Candidate | Failure], verdict: Verdict) -> Outcome:
    workspace = Workspace.from_environment()
    candidates = [entrant for entrant in entrants if isinstance(entrant, Candidate)]
    challenger = next(candidate for candidate in candidates if candidate.version == verdict.version)
    stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S}"
    dataset, model = Dataset.open(plan.data.uri), ModelFolder(workspace.fetch(challenger.model))
    outcome = Outcome(
        **dict(verdict),
        protocol=challenger.protocol,
        metrics=challenger.scores[challenger.protocol].metrics,
        report=workspace.reports / f"{verdict.name}-{verdict.version}-{stamp}.html",
        data=plan.data,
        candidates=candidates,
        failures=[entrant for entrant in entrants if isinstance(entrant, Failure)],
        advice=advice(dataset, challenger, model, verdict),
    )
    outcome.report.write(_render(outcome, challenger, analyse(dataset, challenger, model)))
    Registry().run_of(challenger.mlflow_run).attach(outcome.report)
    return outcome


def _render(outcome: Outcome, challenger: Candidate, analysis: Analysis) -> str:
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
