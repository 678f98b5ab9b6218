"""Results for people: tables on standard output, with scores in percent."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box, filesize
from rich.console import Console
from rich.table import Table

from dfpn_core.data.records import is_flight
from dfpn_core.scores import Metrics, Scores, percent, points
from dfpn_core.text import printable

if TYPE_CHECKING:
    from dfpn_components.registry.overview import ModelOverview
    from dfpn_components.results import Outcome, Search, Trained
    from dfpn_components.steps.clean import Cleaned
    from dfpn_components.steps.stats import Described
    from dfpn_core.data.ingest.summary import DataSummary

_HEADLINE = ("AP", "AP50", "AP75")
_BY_SIZE = {"APt": "tiny", "APs": "small", "APm": "medium", "APl": "large"}
_FLIGHTS_SHOWN = 8
_UNCUT_WIDTH = 200  # Where there is no terminal to fit.


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], align: Any = "right"
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for number, title in enumerate(header):
        table.add_column(printable(title), justify=align if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else _UNCUT_WIDTH
    console.print(table)


def print_data(data: DataSummary) -> None:
    print_line(f"Data version {data.version}: {', '.join(data.classes)}")
    rows = [
        (split, n.images, n.background, n.objects, n.ignored) for split, n in data.splits.items()
    ]
    print_table(("split", "images", "without objects", "objects", "ignored regions"), rows)
    val, test = (data.splits[split].sharing_group_with_train for split in ("val", "test"))
    if len(data.sources) > 1:
        print_line(f"Sources: {', '.join(data.sources)}")
    rule = f"Grouped by {data.grouped_by}. " if data.grouped_by else ""
    verb = "share" if data.flights_known else "may share"
    print_line(f"{rule}{val} val and {test} test images {verb} a flight with train.")
    if not data.flights_known:
        print_line("If the images' paths tell their flights, --group REGEX finds them.")
    if data.unlabelled:
        print_line(f"{data.unlabelled} unlabelled images were left out.")


def print_statistics(described: Described) -> None:
    print_line(
        f"Data version {described.version}, {described.split or 'all splits'}: {described.images} "
        f"images, {described.objects} objects, {described.ignored} ignored regions"
    )
    rows = [
        (
            name,
            one.objects,
            one.images,
            _number(one.median_size_px, 0),
            _number(described.si[name], 2),
            *one.sizes.values(),
        )
        for name, one in described.classes.items()
    ]
    rows.append(("all", described.objects, described.images, "", "", *described.sizes.values()))
    print_table(("class", "objects", "images", "size px", "SI", *described.sizes), rows)
    print_line(
        "Objects an image: {mean:.1f} on average, median {median:.0f}, at most {most:.0f}".format(
            **described.objects_an_image
        )
    )
    print_table(
        ("objects", *described.images_by_objects),
        [("images", *described.images_by_objects.values())],
    )
    print_line(f"Sheet: {described.sheet}")


def print_trained(trained: Trained) -> None:
    if trained.search:
        print_search(trained.search)
    row = trained.recipe, trained.steps, trained.protocol, *_percents(trained.metrics, _HEADLINE)
    print_table(("on val", "steps", "protocol", *_HEADLINE), [row])
    print_line(f"Model: {trained.model}")


def print_search(search: Search) -> None:
    def against_control(metrics: Metrics, name: str) -> str:
        own, control = metrics.get(name), search.control.metrics.get(name)
        return (
            "-" if own is None or control is None else f"{percent(own)} ({points(own - control)})"
        )

    names = "AP", "APs", "APm", "APl"
    rows = [("control", "", *_percents(search.control.metrics, names), "")]
    for trial in search.trials:
        ending = "" if trial.state == "finished" else f"{trial.state} at step {trial.last_step}"
        rows.append(
            (
                trial.name,
                trial.described,
                *(against_control(trial.metrics, n) for n in names),
                ending,
            )
        )
    print_table(
        (f"on {search.images} images", "settings", "AP", "small", "medium", "large", ""), rows
    )
    print_line(search.reason)
    print_line(
        f"Trained {search.steps_trained} steps with the control; the trials alone would have taken "
        f"{search.steps_without_sharing} apart."
    )
    print_line(f"The winner's recipe: {search.recipe}")
    print_line(f"Plot: {search.plot}")


def print_scores(scores: Scores) -> None:
    print_line(f"Protocol {scores.protocol}, {scores.images} images")
    if scores.seen_images:
        print_line(f"{scores.seen_images} more were left out, since the model was trained on them.")
    names = (*_HEADLINE, *_BY_SIZE)
    rows = [("all", sum(scores.objects.values()), *_percents(scores.metrics, names))]
    rows += [
        (name, scores.objects[name], *_percents(own, names)) for name, own in scores.classes.items()
    ]
    print_table(("class", "objects", *_HEADLINE, *_BY_SIZE.values()), rows)
    print_line(
        "  ".join(
            f"{name} {percent(value)}"
            for name, value in scores.metrics.items()
            if name not in names
        )
    )
    _print_parts({"AP": scores})


def _print_parts(columns: dict[str, Scores]) -> None:
    """By source, and the weakest flights. Each column is a model's AP on the same images."""
    for title, field in ("source", "sources"), ("flight", "groups"):
        first, *_ = parts = [getattr(scores, field) for scores in columns.values()]
        names = [name for name in first if field == "sources" or is_flight(name)]
        if field == "groups" and len(names) > _FLIGHTS_SHOWN:
            scored = (name for name in names if first[name]["AP"] is not None)
            names = sorted(scored, key=lambda name: first[name]["AP"])[:_FLIGHTS_SHOWN]
            title = "weakest flights"
        if len(names) > 1:
            rows = [
                (
                    name,
                    first[name]["images"],
                    first[name]["objects"],
                    *(percent(p[name]["AP"]) for p in parts),
                )
                for name in names
            ]
            print_table((title, "images", "objects", *columns), rows)


def print_outcome(outcome: Outcome) -> None:
    print_data(outcome.data)
    for candidate in outcome.candidates:
        if candidate.search:
            print_search(candidate.search)
    rows = [
        (f"{candidate.version} ({candidate.recipe})", "val", scores)
        for candidate in outcome.candidates
        for scores in candidate.scores.values()
    ]
    rows += [(str(version), "held out", scores) for version, scores in outcome.held_out.items()]
    print_table(
        ("version", "on", "images", "protocol", *_HEADLINE),
        [
            (model, on, s.images, s.protocol, *_percents(s.metrics, _HEADLINE))
            for model, on, s in rows
        ],
    )
    if outcome.held_out:
        if rare := [
            c
            for c, n in outcome.held_out[outcome.version].objects.items()
            if n and c not in outcome.counted
        ]:
            print_line(f"The held-out means leave out what is rare or new: {', '.join(rare)}.")
        _print_parts({f"AP of {version}": scores for version, scores in outcome.held_out.items()})
    print_line(
        f"{'Unchanged' if outcome.unchanged else outcome.verdict.capitalize()}. {outcome.reason}"
    )
    for line in outcome.advice:
        print_line(f"- {line}")
    print_line(f"Model: {outcome.challenger.model}")
    print_line(f"Report: {outcome.report}")
    if outcome.champion:
        print_line(
            f"Use the champion: dfpn predict models:/{outcome.name}@champion IMAGES --out DIR"
        )


def print_models(models: Sequence[ModelOverview]) -> None:
    if not models:
        print_line("The registry is empty. `dfpn run` registers a model.")
    for model in models:
        standing = f"version {model.champion} is champion" if model.champion else "no champion"
        standing = model.problem or standing
        print_line(
            f"{model.name}: {standing}{', held until `dfpn models release`' if model.held else ''}"
        )
        versions = [
            (
                one.version,
                f"{one.created:%Y-%m-%d %H:%M}",
                one.recipe or "",
                one.data_version or "",
                one.verdict or "",
            )
            for one in model.versions
        ]
        print_table(("version", "registered (UTC)", "recipe", "data", "verdict"), versions, "left")
        history = [
            (f"{e.time:%Y-%m-%d %H:%M}", e.version, e.action, e.reason) for e in model.history
        ]
        print_table(("since (UTC)", "champion", "how", "why"), history, "left")


def print_cleaned(cleaned: Cleaned) -> None:
    waste = cleaned.removed or cleaned.removable
    rows = [(one.path, one.kind, filesize.decimal(one.bytes)) for one in waste]
    size = filesize.decimal(sum(one.bytes for one in waste))
    if rows:
        print_table(("path", "what", "size"), rows, "left")
        print_line(
            f"Freed {size}." if cleaned.removed else f"`dfpn clean --yes` frees these {size}."
        )
    else:
        print_line("There is nothing to free.")
    for place in cleaned.in_use:
        print_line(f"In use, and left alone: {place}")


def print_line(text: str) -> None:
    print(printable(text))


def _percents(metrics: Metrics, names: Sequence[str]) -> list[str]:
    return [percent(metrics.get(name)) for name in names]


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"
