"""Ranking a dataset's likely label mistakes, as JSON and as a page of crops."""

from collections import Counter
from pathlib import Path

from pydantic import BaseModel

from dfpn_components.context import Context
from dfpn_components.detecting import detected, open_split
from dfpn_components.report.crops import crops
from dfpn_components.report.templates import rendered
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.data.records import Split
from dfpn_core.hashing import content_name
from dfpn_core.labelling import audit as auditing
from dfpn_core.labelling.audit import Finding, Kind
from dfpn_core.location import Location
from dfpn_core.outputs import OutputFolder

_PAGE, _FINDINGS, _MOST_CROPS = "audit.html", "audit.json", 200


class Audited(BaseModel):
    """A dataset's doubtful labels."""

    images: int
    kinds: dict[Kind, int]
    page: Location
    file: Location  # This, as JSON.
    findings: list[Finding]  # Worst first.


def audit(
    context: Context, data: DataSummary, model: Path, split: Split | None, out: Location | None
) -> Audited:
    name = f"audit-{data.version}-{split or 'all'}-{content_name([str(model)])}"
    results = OutputFolder(out or context.workspace.reports / name, "audit", [_PAGE, _FINDINGS])
    dataset, records = open_split(data, split)
    found = detected(context, data, dataset, records, model, "audit", auditing.LOWEST_SCORE)
    findings = auditing.audit(records, found, dataset.classes)
    with results.writing() as folder:
        audited = Audited(
            images=len(records),
            kinds=dict(Counter(finding.kind for _, finding in findings).most_common()),
            page=folder / _PAGE,
            file=folder / _FINDINGS,
            findings=[finding for _, finding in findings],
        )
        audited.file.write(audited.model_dump_json())
        shown = {"crops": crops(dataset, findings[:_MOST_CROPS]), "total": len(findings)}
        audited.page.write(rendered("audit", **dict(audited), **shown, sources=dataset.sources))
    return audited
