"""The stacks that are judged: the matrix's, those known only from their results, and the atlas's."""

import dataclasses
from collections.abc import Sequence

from torchmatrix.analysis.content import names_in
from torchmatrix.analysis.history import History, in_time
from torchmatrix.analysis.row import Row
from torchmatrix.analysis.services import baseline_for
from torchmatrix.cuda.atlas import torch_releases
from torchmatrix.model.project import Project
from torchmatrix.model.run import Run
from torchmatrix.model.stack import Stack, StackKind
from torchmatrix.model.stack_ids import id_from_versions
from torchmatrix.model.suite import Suite
from torchmatrix.model.target import GpuSpec


def rows_of(project: Project, runs: Sequence[Run]) -> tuple[Row, ...]:
    """Make a row for each of the matrix's stacks in its order, then for any others, oldest torch first."""
    by_name: dict[str, list[Run]] = {}
    for run in runs:
        for name in (run.stack.id, run.stack.digest, *names_in(run.stack.content)):
            by_name.setdefault(name, []).append(run)
    histories = []
    for stack in project.stacks:
        related: dict[int, Run] = {}
        in_content = {name for parts in stack.content.values() for name in names_in(parts)}
        for name in (stack.id, *stack.digests.values(), *in_content):
            related.update((id(run), run) for run in by_name.get(name, ()))
        histories.append(History(stack, project, related.values()))
    baselines = {
        each.stack.id: Row(project, each) for each in histories if each.stack.id in project.baselines
    }
    rows = []
    for history in histories:
        baseline = baseline_for(project, history.stack)
        to_match = baselines[baseline.id] if baseline else None
        rows.append(baselines.get(history.stack.id) or Row(project, history, to_match=to_match))

    claimed = {id(run) for row in rows for run in row.history.runs}
    unclaimed: dict[str, list[Run]] = {}
    for run in runs:
        if id(run) not in claimed:
            unclaimed.setdefault(run.stack.id, []).append(run)
    others = [
        Row(project, History(_stack_from(own), project, own), retired=project.file is not None)
        for own in unclaimed.values()
    ]
    return (*rows, *sorted(others, key=lambda row: (row.newness, row.id)))


def release_rows(
    project: Project, fleet: Sequence[GpuSpec], further: Sequence[tuple[str, str | None]] = ()
) -> tuple[Row, ...]:
    """Make a row for PyPI's CUDA build of each torch release on the fleet's platforms, and for `further`."""
    stacks = {}
    for torch, cuda in further:
        name = id_from_versions(torch, cuda)
        stacks[name] = Stack(name, torch=torch, cuda=cuda)
    for platform in sorted({gpu.platform for gpu in fleet}):
        for release in torch_releases(platform):
            if release.cuda:
                name = id_from_versions(release.version, release.cuda)
                stacks[name] = Stack(name, torch=release.version, cuda=release.cuda)
    return tuple(Row(project, History(stack, project, ())) for stack in stacks.values())


def without_matrix(suite: Suite, runs: Sequence[Run]) -> Project:
    """Make a project that judges results on their own terms.

    The newest version of each probe among them counts as the current one.
    """
    sources: dict[str, str] = {}
    for run in sorted(runs, key=in_time):
        sources |= {result.id: result.source for result in run.probes if result.source}
    as_run = {
        name: dataclasses.replace(info, source=sources.get(name, info.source)) for name, info in suite.items()
    }
    return Project(None, (), as_run)


def _stack_from(runs: Sequence[Run]) -> Stack:
    newest = max(runs, key=in_time)
    is_image = any(run.stack.image or run.stack.base or run.stack.reference for run in runs)
    kind: StackKind = "image" if is_image else "interpreter"
    return Stack(newest.stack.id, kind, container=newest.container, service=newest.stack.service)
