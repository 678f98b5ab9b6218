"""What the commands that use a model tell people."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from dfpn.cli.tables import print_line, print_table
from dfpn_core.scores import percent, points

if TYPE_CHECKING:
    from dfpn_components.steps.audit import Audited
    from dfpn_components.steps.compare import Compared
    from dfpn_core.inference.export import Exported
    from dfpn_core.tracking.run import Tracked
    from dfpn_core.writers import ImageResult

_FINDINGS_SHOWN = 5


def describe_prediction(result: ImageResult) -> str:
    counts = Counter(result.found.names if result.found else ())
    found = ", ".join(f"{count} {label}" for label, count in counts.most_common())
    frame = "" if result.frame is None else f", frame {result.frame}"
    return f"{result.file}{frame}: {found or 'nothing'}"


def print_exported(exported: Exported) -> None:
    print_line(f"Wrote {exported.file}")
    if exported.loss is not None:
        own, original = percent(exported.ap), percent(exported.original_ap)
        change = f"{'a loss' if exported.loss >= 0 else 'a gain'} of {100 * abs(exported.loss):.2f}"
        print_line(f"On val it has {own} AP, and the model {original}: {change}.")


def print_tracked(tracked: Tracked) -> None:
    print_line(f"Distinct objects in {tracked.frames} frames")
    header, rows = ["class", "objects"], [[name, count] for name, count in tracked.counts.items()]
    for number, line in enumerate(tracked.lines, start=1):
        header += [f"line {number}, to its {side}" for side in ("left", "right")]
        for row, name in zip(rows, tracked.counts, strict=True):
            row += line.to_left.get(name, 0), line.to_right.get(name, 0)
    print_table(header, rows)
    if tracked.out:
        print_line(f"Tracks: {tracked.out}")


def print_compared(compared: Compared) -> None:
    a, b, gain = compared.a, compared.b, compared.gain
    print_line(f"AP on {compared.images} images. The mean is over {', '.join(compared.counted)}.")
    if compared.seen_images:
        print_line(f"{compared.seen_images} more were left out, since A or B was trained on them.")
    rows = [("mean", a.metrics, b.metrics, gain)]
    rows += [
        (name, a.classes[name], b.classes[name], one) for name, one in compared.classes.items()
    ]
    if len(compared.sources) > 1:
        sources = compared.sources.items()
        rows += [(f"source {name}", a.sources[name], b.sources[name], one) for name, one in sources]
    print_table(
        ("", "A", "B", "gain", f"{compared.confidence:.0%} interval"),
        [
            (
                name,
                percent(x["AP"]),
                percent(y["AP"]),
                points(one.value),
                f"{points(one.low)} to {points(one.high)}",
            )
            for name, x, y, one in rows
        ],
    )
    verdict = (
        "A is better"
        if gain.low > 0
        else "B is better"
        if gain.high < 0
        else "Neither is clearly better"
    )
    print_line(f"{verdict}.")


def print_audited(audited: Audited) -> None:
    kinds = ", ".join(f"{count} {kind}" for kind, count in audited.kinds.items())
    print_line(
        f"{len(audited.findings)} findings in {audited.images} images{': ' * bool(kinds)}{kinds}"
    )
    rows = [
        (one.file, one.kind, one.label or "", one.suggested_label or "", f"{one.score:.2f}")
        for one in audited.findings[:_FINDINGS_SHOWN]
    ]
    if rows:
        print_table(("file", "kind", "label", "the model sees", "score"), rows, "left")
    print_line(f"Page: {audited.page}")
