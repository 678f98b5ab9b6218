"""Predicting on files, folders and S3 prefixes, and saving the results."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path, PurePath

from dfpn_components.cluster.predict import predict_on_cluster
from dfpn_components.cluster.spread import WORTH_A_JOB
from dfpn_components.context import Context
from dfpn_components.events import Events
from dfpn_components.storage.s3 import list_prefix
from dfpn_core.data.formats import LABEL_SUFFIXES
from dfpn_core.data.images import IMAGE_SUFFIXES, about_bands
from dfpn_core.data.listing import list_folder, passed_over
from dfpn_core.errors import UserError
from dfpn_core.inference.files import Input, PredictOptions
from dfpn_core.inference.video import VIDEO_SUFFIXES
from dfpn_core.location import Location
from dfpn_core.outputs import PICTURE_MARK, OutputFolder
from dfpn_core.writers import PATTERNS, ImageResult, image_ids, writing_results

_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_LONGEST_NAME = 220  # In bytes. It leaves room for a number and a suffix.


def predict(
    context: Context, model: Path, references: Sequence[str], options: PredictOptions
) -> Iterator[ImageResult]:
    """A result for each image or frame, as it is ready."""
    inputs, report = _named(_files(references, context.events)), context.events.progress("predict")
    names = [one.name for one in inputs]
    ids = dict(zip(names, image_ids(names), strict=True))
    patterns = [PATTERNS[one] for one in options.formats]
    patterns += [f"*{PICTURE_MARK}.{suffix}" for suffix in ("jpg", "mp4") if options.pictures]
    out = options.out and OutputFolder(
        options.out, "predict", patterns, {one.location for one in inputs}
    )
    on_files = options.file_predictor(model)
    with ExitStack() as stack:
        write = out and stack.enter_context(
            writing_results(
                stack.enter_context(out.writing()), options.formats, on_files.predictor.class_ids
            )
        )
        if _is_worth_a_job(inputs, options) and context.executor.cluster:
            stack.enter_context(context.claiming(context.workspace.jobs))
            results = predict_on_cluster(context.executor, model, inputs, options)
        else:
            results = on_files(inputs)
        files, bands = set[str](), list[int]()
        for result in results:
            if write:
                write(result._replace(source_id=ids.get(result.name)))
            files.add(result.file)
            bands += [result.bands] * (result.bands > 3)
            if result.frame is None:
                report(len(files), len(inputs))
            else:
                report(len(files) - 1, len(inputs), f"frame {result.frame}")
            yield result
    for text in about_bands(bands):
        context.events.note(text)


def _is_worth_a_job(inputs: Sequence[Input], options: PredictOptions) -> bool:
    """Workers can read and write only what is in S3."""
    pictures = [options.out] if options.out and options.pictures else []
    places = [*(one.location for one in inputs), *pictures]
    return len(inputs) >= WORTH_A_JOB and all(place.is_remote for place in places)


def _files(references: Sequence[str], events: Events) -> dict[Location, str]:
    """Each with the name that the user knows it by."""
    files: dict[Location, str] = {}
    for reference in references:
        location = Location.of(reference)
        if location.is_file():
            files.setdefault(location, reference)
            continue
        if not (location.is_remote or Path(str(location)).is_dir()):
            raise UserError(
                f"{reference} does not exist. Give image or video files, or folders of them."
            )
        listing = list_prefix(location) if location.is_remote else list_folder(Path(str(location)))
        for text in passed_over(listing, _SUFFIXES | LABEL_SUFFIXES):
            events.note(text)
        for file in listing.files:
            if file.suffix in _SUFFIXES and not file.stem.endswith(PICTURE_MARK):
                files.setdefault(location / file.member, f"{reference.rstrip('/')}/{file.member}")
    if not files:
        suffixes = ", ".join(sorted(_SUFFIXES))
        raise UserError(f"There is no image or video ({suffixes}) in {', '.join(references)}.")
    return files


def _named(files: dict[Location, str]) -> list[Input]:
    """Under names that replace neither an input nor one another."""
    uses: dict[str, int] = {}
    inputs = []
    for location, shown in files.items():
        name = stem = os.fsencode(PurePath(location.name).stem)[:_LONGEST_NAME].decode(
            errors="ignore"
        )
        while name.lower() in uses:
            uses[stem.lower()] += 1
            name = f"{stem}-{uses[stem.lower()]}"
        uses[name.lower()] = 1
        inputs.append(Input(location, shown, name))
    return inputs
