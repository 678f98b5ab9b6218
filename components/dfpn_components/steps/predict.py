"""Predicting on files, folders and S3 prefixes, and saving the results."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from dfpn_components.cluster.predict import predict_on_cluster
from dfpn_components.cluster.spread import WORTH_A_JOB
from dfpn_components.context import Context
from dfpn_components.storage.s3 import list_prefix
from dfpn_core.data.images import about_bands
from dfpn_core.inference.files import Input, PredictOptions
from dfpn_core.inference.gathering import gathered, require_stills
from dfpn_core.outputs import PICTURE_MARK, OutputFolder
from dfpn_core.writers import PATTERNS, ImageResult, image_ids, writing_results


def predict(
    context: Context, model: Path, references: Sequence[str], options: PredictOptions
) -> Iterator[ImageResult]:
    """A result for each image or frame, as it is ready."""
    inputs = gathered(references, context.events.note, list_prefix)
    report, to_map = context.events.progress("predict"), list[ImageResult]()
    if is_mapped := "geojson" in options.formats:
        require_stills(inputs)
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
            to_map += [result] * is_mapped
            bands += [result.bands] * (result.bands > 3)
            if result.frame is None:
                report(len(files), len(inputs))
            else:
                report(len(files) - 1, len(inputs), f"frame {result.frame}")
            yield result
        if is_mapped and options.out:
            from dfpn_core.inference.survey import surveyed

            (survey := surveyed(to_map)).write(options.out / PATTERNS["geojson"])
            counts = ", ".join(f"{count} {name}" for name, count in survey.counts.items())
            for text in (*survey.notes, f"On the map: {counts or 'nothing'}."):
                context.events.note(text)
    for text in about_bands(bands):
        context.events.note(text)


def _is_worth_a_job(inputs: Sequence[Input], options: PredictOptions) -> bool:
    """Workers can read and write only what is in S3."""
    pictures = [options.out] if options.out and options.pictures else []
    places = [*(one.location for one in inputs), *pictures]
    return len(inputs) >= WORTH_A_JOB and all(place.is_remote for place in places)
