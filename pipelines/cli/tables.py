"""Results for people: tables on standard output, with scores in percent."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from components.results import Data, Outcome, Trained
from dfpn_core.evaluation.scores import Metrics, Scores, percent

_HEADLINE = ("AP", "AP50", "AP75")


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], align: Any = "right"
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for number, title in enumerate(header):
        table.add_column(title, justify=align if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, highlight=False, emoji=False).print(table)


def print_data(data: Data) -> None:
    print(f"Data version {data.version}: {', '.join(data.classes)}")
    rows = [(split, n.images, n.objects, n.ignored) for split, n in data.splits.items()]
    print_table(("split", "images", "objects", "ignored regions"), rows)


def print_trained(trained: Trained) -> None:
    row = trained.recipe, trained.steps, trained.protocol, *_headline(trained.metrics)
    print_table(("on val", "steps", "protocol", *_HEADLINE), [row])
    print(f"Model: {trained.model}")


def print_scores(scores: Scores) -> None:
    print(f"Protocol {scores.protocol}, {scores.images} images")
    rows = [("all", scores.metrics), *scores.classes.items()]
    print_table(("class", *_HEADLINE), [(name, *_headline(metrics)) for name, metrics in rows])
    others = {name: value for name, value in scores.metrics.items() if name not in _HEADLINE}
    print("  ".join(f"{name} {percent(value)}" for name, value in others.items()))


def print_outcome(outcome: Outcome) -> None:
    print_data(outcome.data)
    rows = [
        (f"{candidate.version} ({candidate.recipe})", "val", scores)
        for candidate in outcome.candidates
        for scores in candidate.scores.values()
    ]
    rows += [(str(version), "held out", scores) for version, scores in outcome.held_out.items()]
    print_table(
        ("version", "on", "images", "protocol", *_HEADLINE),
        [(model, on, s.images, s.protocol, *_headline(s.metrics)) for model, on, s in rows],
    )
    print(f"{'Promoted' if outcome.promoted else 'Not promoted'}. {outcome.reason}")
    print(f"Model: {next(c.model for c in outcome.candidates if c.version == outcome.version)}")
    print(f"Report: {outcome.report}")
    print(f"Use the champion: dfpn predict models:/{outcome.name}@champion IMAGES --out DIR")


def print_predictions(results: Sequence[dict[str, Any]]) -> None:
    for result in results:
        if "error" not in result:
            counts = Counter(detection["label"] for detection in result["detections"])
            found = ", ".join(f"{count} {label}" for label, count in counts.most_common())
            print(f"{result['file']}: {found or 'nothing'}")


def _headline(metrics: Metrics) -> list[str]:
    return [percent(metrics.get(name)) for name in _HEADLINE]
