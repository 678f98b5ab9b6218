"""The API that closes the loop: new images become labels, and wrong labels are found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dfpn.arguments import Data, Model, Place, as_text, checked, listed, model_reference, request_of
from dfpn.light import needs_whole_install
from dfpn.session import session
from dfpn_core.errors import UserError

if TYPE_CHECKING:
    from dfpn_components.steps.audit import Audited
    from dfpn_components.steps.label import Labelled
    from dfpn_components.steps.unpack import Unpacked
    from dfpn_core.data.ingest.options import IngestOptions
    from dfpn_core.data.records import Split
    from dfpn_core.labelling.sets import SetFormat


@needs_whole_install
def label(
    model: Model,
    inputs: Place | Sequence[Place],
    out: Place,
    *,
    format: SetFormat = "coco",
    pick: int | None = None,
    every: int = 1,
    min_score: float | None = None,
    progress: bool = True,
) -> Labelled:
    """Pre-label photos or a video's frames, as a set for people to correct.

    Args:
        model: As for `load`.
        inputs: One or more images, videos, folders or `s3://` prefixes.
        out: The set's folder.
        format: `coco`, `yolo` or `voc`.
        pick: Take only this many images, those most worth a person's time.
        every: Of a video, take every so many frames.
        min_score: By default, each class's own.
        progress: Whether to show notes and progress bars.

    Returns:
        The counts of `images` and `objects`, and the `errors` of inputs that could not be read.

    Example:
        >>> dfpn.label("models:/dfpn@champion", "new-flight", "to-label", pick=100).objects
        2140
    """
    from dfpn_components.steps import label
    from dfpn_core.location import Location

    given = {"format": format, "pick": pick, "every": every, "min_score": min_score}
    options = checked(label.LabelOptions, out=Location.of(out), **given)
    with session(progress) as context:
        found = context.find_model(model_reference(model))
        return label.label(context, found, list(map(as_text, listed(inputs))), options)


@needs_whole_install
def audit(
    data: Data,
    model: Model,
    *,
    split: Split | None = None,
    out: Place | None = None,
    reading: IngestOptions | None = None,
    progress: bool = True,
) -> Audited:
    """Rank the labels that a model gives reason to doubt, also those that it was trained on.

    Args:
        data: As for `ingest`, and so are `reading` and `progress`.
        model: As for `load`.
        split: `train`, `val` or `test`. By default, all of them.
        out: A folder for the page and the JSON. By default, one among the reports.

    Returns:
        The `findings`, worst first, and the address of a `page` that shows them.
    """
    from dfpn_components.detecting import require_known
    from dfpn_components.steps import audit, ingest
    from dfpn_core.location import Location

    require_known(split)
    with session(progress) as context:
        found, folder = (
            context.find_model(model_reference(model)),
            Location.of(out) if out else None,
        )
        ingested = ingest.ingest(context, request_of(data, recipe=(), reading=reading))
        return audit.audit(context, ingested, found, split, folder)


@needs_whole_install
def unpack(
    data: Data,
    out: Place,
    format: SetFormat = "coco",
    *,
    reading: IngestOptions | None = None,
    progress: bool = True,
) -> Unpacked:
    """Write a dataset version with its splits, so that another trainer gets the same data.

    Args:
        data: As for `ingest`, and so are `reading` and `progress`.
        out: The set's folder.
        format: `coco`, `yolo` or `voc`.

    Returns:
        Its address, and what was `lost` because the format cannot hold it.
    """
    from dfpn_components.steps import ingest, unpack
    from dfpn_core.location import Location

    request, folder = request_of(data, recipe=(), reading=reading), Location.of(out)
    for source in (one for one in request.sources if "://" not in one.removeprefix("s3://")):
        if f"{folder}/".startswith(f"{Location.of(source)}/"):
            raise UserError(
                f"{out} is in {source}, and would become part of it. Give another --out."
            )
    with session(progress) as context:
        return unpack.unpack(context, ingest.ingest(context, request), folder, format)
