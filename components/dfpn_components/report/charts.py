"""The report's charts, as SVG."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from dfpn_core.evaluation.curves import Curve
from dfpn_core.models.folder import Curves
from dfpn_core.search.results import Ranking, TrialResult
from dfpn_core.search.space import ONSET, WEIGHTS
from dfpn_core.text import printable

# A class's name is text, whatever signs it has; and the browser has more glyphs than we do.
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "dfpn",
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": "small",
}
_POINTS_A_CURVE, _MOST_CURVES, _LONGEST_NAME = 200, 10, 28


@matplotlib.rc_context(_STYLE)
def precision_recall_chart(curves: dict[str, Curve], min_score: float) -> str:
    figure, axes = _chart("recall", "precision")
    lines, names = [], list(curves)[:_MOST_CURVES]
    for scores, precision, recall in (curves[name] for name in names):
        shown = np.unique(
            np.searchsorted(recall, np.linspace(0, recall.max(initial=0), _POINTS_A_CURVE))
        )
        shown = shown[shown < len(recall)]
        lines += axes.plot(recall[shown], precision[shown])
        if kept := int((scores > min_score).sum()):
            axes.plot(recall[kept - 1], precision[kept - 1], "o", color=lines[-1].get_color())
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    figure.legend(
        lines,
        [printable(name)[:_LONGEST_NAME] for name in names],
        loc="outside lower center",
        ncols=3,
    )
    return _svg(figure)


@matplotlib.rc_context(_STYLE)
def training_chart(curves: Curves, names: Sequence[str], label: str, onset_step: int | None) -> str:
    figure, axes = _chart("step", label)
    for name in names:
        axes.plot(
            *zip(*curves[name], strict=True),
            label=name.rpartition("/")[2],
            marker="o" if len(curves[name]) < 20 else "",
        )
    if onset_step is not None:
        axes.axvline(onset_step, color="grey", linestyle="--", label="onset")
    axes.set_ylim(bottom=0)
    figure.legend(loc="outside lower center", ncols=5)
    return _svg(figure)


@matplotlib.rc_context(_STYLE)
def search_chart(ranking: Ranking) -> str:
    """Each trial's gain in AP over the control: by onset and weight, or else by its settings."""
    by_onset = ONSET in ranking.trials[0].settings
    figure, axes = _chart(*(("onset epoch", "weights") if by_onset else ("", "")))
    cells: dict[tuple[Any, str], TrialResult] = {}
    for trial in ranking.trials:  # Best first, so a cell shows its best.
        place = (
            (trial.settings[ONSET], str(trial.settings[WEIGHTS]))
            if by_onset
            else ("gain", trial.described)
        )
        cells.setdefault(place, trial)
    columns, rows = (sorted({place[axis] for place in cells}) for axis in (0, 1))
    gains = np.full((len(rows), len(columns)), np.nan)
    for (column, row), trial in cells.items():
        x, y, text = columns.index(column), rows.index(row), str(trial.state)
        if (ap := trial.metrics.get("AP")) is not None:
            gains[y, x] = 100 * (ap - (ranking.control.metrics["AP"] or 0))
            text = f"{gains[y, x]:+.1f}"
        axes.text(
            x,
            y,
            text,
            ha="center",
            va="center",
            weight="bold" if trial.name == ranking.winner else None,
        )
    reach = 2 * max(1, np.abs(np.nan_to_num(gains)).max())
    axes.imshow(gains, cmap="RdBu", vmin=-reach, vmax=reach, aspect="auto", origin="lower")
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_title("AP against the control", fontsize="medium")
    return _svg(figure)


def _chart(x: str, y: str) -> tuple[Figure, Any]:
    figure = Figure((5, 3.6), layout="constrained")
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Glyphs that it lacks.
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return printable(text.getvalue(), in_lines=True)
