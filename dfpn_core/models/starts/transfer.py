"""Putting a start's weights into a detector, wholly or not at all."""

from collections.abc import Sequence

from torch import Tensor

from dfpn_core.errors import UserError
from dfpn_core.models.contract import Detector
from dfpn_core.models.starts.reading import Start


def load_start(detector: Detector, classes: Sequence[str], start: Start) -> None:
    """Only new parts, classes that the start lacks, and what is outside its scope stay random."""
    state = detector.state_dict()
    classifiers = detector.classifiers()
    by_class = {name for name, module in detector.named_modules() if module in classifiers}
    rows = _matching_rows(classes, start.classes)
    weights = detector.adapted(start.weights)

    for key in weights:
        if key.startswith("backbone.") and key not in state:
            raise _misfit(start, f"the model has no {key}")
    for key, ours in state.items():
        theirs = weights.get(key)
        if theirs is None:
            may_be_new = key.startswith(detector.new_parts) or key.endswith("num_batches_tracked")
            if key.startswith(start.scope) and not may_be_new:
                raise _misfit(start, f"it has no {key}")
        elif key.rpartition(".")[0] in by_class and theirs.shape[1:] == ours.shape[1:]:
            state[key] = _with_known_classes(ours, theirs, rows, len(classes))
        elif theirs.shape == ours.shape:
            state[key] = theirs
        else:
            raise _misfit(start, f"its {key} is {list(theirs.shape)}, not {list(ours.shape)}")
    detector.load_state_dict(state)


def _matching_rows(ours: Sequence[str], theirs: Sequence[str]) -> dict[int, int]:
    """Our class -> their class of the same name, or else of that name in another case."""
    rows = {name.casefold(): row for row, name in enumerate(theirs)}
    return {
        row: theirs.index(name) if name in theirs else rows[name.casefold()]
        for row, name in enumerate(ours)
        if name.casefold() in rows
    }


def _with_known_classes(ours: Tensor, theirs: Tensor, rows: dict[int, int], classes: int) -> Tensor:
    merged = ours.clone()
    for our_row, their_row in rows.items():
        merged[our_row] = theirs[their_row]
    if len(ours) > classes:  # The background.
        merged[-1] = theirs[-1]
    return merged


def _misfit(start: Start, reason: str) -> UserError:
    if start.settings:
        reason = f"it has {start.settings}, and {reason}"
    return UserError(
        f"The start {start.path} does not fit this recipe's model: {reason}. Give weights of the "
        "same size, backbone and model.box_head with --set start=PATH, or train from scratch with "
        "--set start=null."
    )
