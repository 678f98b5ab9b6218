"""The ingest step: a source becomes a dataset version."""

import re
import tempfile
from pathlib import Path

from components import GENERATED_SCENES
from components.events import ProgressReporter, note
from components.results import Data, Ingested, SkippedFile, SplitCounts
from components.workspace import Workspace
from dfpn_core.data.dataset import Dataset, index_path
from dfpn_core.data.formats.source import Skipped
from dfpn_core.data.ingest import ingest_folder
from dfpn_core.data.records import SPLITS, Record
from dfpn_core.data.scenes import write_scenes
from dfpn_core.errors import UserError

_SKIPS_SHOWN = 5


def ingest(source: str) -> Ingested:
    """`source` is a folder, an ingested version or its index file, or the generated scenes."""
    dataset, skipped = _open(source, Workspace.from_environment().datasets)
    for file, reason in skipped[:_SKIPS_SHOWN]:
        note(f"Left out: {file}: {reason}")
    if len(skipped) > _SKIPS_SHOWN:
        note(f"Left out {len(skipped)} in all; `dfpn ingest --json` lists them.")
    return Ingested(
        version=dataset.version,
        uri=dataset.path,
        classes=dataset.classes,
        splits={split: _counts(dataset.split(split)) for split in SPLITS},
        skipped=[SkippedFile(file=file, reason=reason) for file, reason in skipped],
    )


def ingest_for_pipeline(source: str) -> Data:
    """Without the list of what was left out, which can outgrow a step's parameters."""
    return Data.model_validate(ingest(source).model_dump())


def _open(source: str, store: Path) -> tuple[Dataset, list[Skipped]]:
    if source == GENERATED_SCENES:
        with tempfile.TemporaryDirectory() as folder:
            write_scenes(Path(folder))
            return ingest_folder(Path(folder), store)
    path = Path(source).expanduser()
    if source and path.is_dir():
        return ingest_folder(path, store, ProgressReporter("ingest"), note)
    if re.fullmatch("[0-9a-f]{16}", source):
        path = index_path(store, source)
    if path.suffix == ".parquet" and path.is_file():
        return Dataset.open(path), []
    raise UserError(
        f"'{source}' is neither a folder nor an ingested version. "
        "Give a folder of images with Pascal VOC or VisDrone labels; unpack an archive first."
    )


def _counts(records: list[Record]) -> SplitCounts:
    return SplitCounts(
        images=len(records),
        objects=sum(len(record.labels.boxes) for record in records),
        ignored=sum(len(record.labels.ignored) for record in records),
    )
