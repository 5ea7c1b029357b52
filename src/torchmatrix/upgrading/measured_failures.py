"""What real runs of the matrix's stacks hold against builds of torch."""

from collections.abc import Sequence
from dataclasses import replace

from torchmatrix.analysis.overview import Overview
from torchmatrix.analysis.row import Row
from torchmatrix.model.finding import Finding
from torchmatrix.model.target import GpuSpec
from torchmatrix.upgrading.answer import Candidate
from torchmatrix.upgrading.request import Failures


def of_official_builds(rows: Sequence[Row]) -> list[Row]:
    """Select the stacks whose torch is one of the builds that a search tries."""
    return [row for row in rows if row.stack.official]


def failures_of(overview: Overview, rows: Sequence[Row], service: str | None) -> Failures:
    """A prediction never wins over a failure that was measured. Another cuDNN makes another build.

    Another service has its own tests and baseline, so from there only a failure of a shared probe counts.
    """
    rivals = {row.id for row in overview.candidates(service)}
    failures: dict[str, dict[GpuSpec, tuple[Finding, ...]]] = {}
    passed = set()
    for row in rows:
        if not row.stack.torch or row.stack.cudnn:
            continue
        build = Candidate(row.stack.torch, row.stack.cuda).id
        for gpu in overview.recommendation.fleet:
            cell = row.serving_cell(gpu)
            if row.id not in rivals and overview.project.suite.keys().isdisjoint(cell.failed):
                continue
            if cell.state == "fail":
                failures.setdefault(build, {})[gpu] = tuple(
                    replace(each, message=f"{row.id} failed: {each.message}") for each in cell.findings
                )
            elif cell.state == "pass" and row.has_packages:
                passed.add((build, gpu))
    for build, gpu in passed:
        failures.get(build, {}).pop(gpu, None)
    return failures
