"""Outlines of runs, which let a long history fit in memory.

An outline is a `Run` with each probe's status, finding codes and files of values, but with no logs,
messages, tests or figures. That is enough for every verdict. Only the few runs that a report shows are
then read whole.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from torchmatrix.analysis.history import newest_of_each_kind
from torchmatrix.analysis.row import Row
from torchmatrix.analysis.rows import rows_of
from torchmatrix.model.comparison import ComparisonRun
from torchmatrix.model.finding import Finding
from torchmatrix.model.project import Project
from torchmatrix.model.run import PYTEST_GROUP, ProbeResult, RecordedValues, Run, StackRecord

_Value = TypeVar("_Value")
_BULKY = ("packages", "system_packages", "libraries", "gpu_code")
_REMEMBERED = 8


class Outliner:
    """Turns runs into outlines. What several runs have in common is held in memory once."""

    def __init__(self) -> None:
        self._probes: dict[Hashable, ProbeResult] = {}
        self._lists: dict[Hashable, tuple[ProbeResult, ...]] = {}
        self._recent: dict[Hashable, list[Any]] = {}

    def __call__(self, run: Run) -> Run:
        digest = run.stack.digest
        parts = {name: self._shared((digest, name), getattr(run.observed, name)) for name in _BULKY}
        return replace(
            run,
            stack=self._shared((digest, "stack"), run.stack),
            target=self._shared((run.target.host, run.target.uuid), run.target),
            observed=self._shared((digest, "observed"), replace(run.observed, **parts)),
            probes=self._outlined(run.probes),
            matrix_scripts=self._shared("scripts", run.matrix_scripts),
            log="",
        )

    def _outlined(self, probes: Sequence[ProbeResult]) -> tuple[ProbeResult, ...]:
        keys = (_statuses(probes), tuple(each.values for each in probes))
        if keys not in self._lists:
            self._lists[keys] = tuple(self._outline_of(*key) for key in zip(*keys, strict=True))
        return self._lists[keys]

    def _outline_of(self, key: tuple[Any, ...], values: RecordedValues | None) -> ProbeResult:
        name, status, source, codes = key
        findings = tuple(Finding(code, "") for code in codes)
        outline = ProbeResult(name, status, source=source, findings=findings, values=values)
        return self._probes.setdefault((key, values), outline)

    def _shared(self, group: Hashable, value: _Value) -> _Value:
        recent: list[_Value] = self._recent.setdefault(group, [])
        if value in recent:
            return recent[recent.index(value)]
        recent.insert(0, value)
        del recent[_REMEMBERED:]
        return value


def runs_to_show(project: Project, runs: Sequence[Run]) -> list[Run]:
    """Select the runs whose messages, logs or figures may be used. The others can stay outlines."""
    shown = {id(run): run for row in rows_of(project, runs) for run in _shown_in(project, row)}
    return list(shown.values())


def superseded(runs: Sequence[Run], comparisons: Sequence[ComparisonRun]) -> list[Run | ComparisonRun]:
    """Select the results that newer ones repeat.

    No verdict rests on them, whatever the matrix says or arrives later.
    """
    kept: list[Run | ComparisonRun] = [
        *newest_of_each_kind(runs, _run_kind),
        *newest_of_each_kind(comparisons, _comparison_kind),
    ]
    needed = set(map(id, kept))
    everything: list[Run | ComparisonRun] = [*runs, *comparisons]
    return [result for result in everything if id(result) not in needed]


def _shown_in(project: Project, row: Row) -> Iterator[Run]:
    history = row.history
    for column in history.by_column:
        cell = row.cell(column)
        yield from cell.runs
        # The cell has only a part of each run of another build.
        deciding = [each.run for verdict in cell.verdicts.values() for each in verdict.by_device]
        used = {id(run): run for run in (*cell.runs, *deciding)}
        in_part = {run.id for run in used.values() if history.is_of_another_build(run)}
        if in_part:
            yield from (run for run in history.by_column[column] if run.id in in_part)
        if cell.stale:
            yield cell.stale[0]
        for name, verdict in cell.verdicts.items():
            # Whether a device may lack one of the baseline's values depends on the tests that it ran.
            needs_tests = row.baseline and name.startswith(PYTEST_GROUP)
            yield from (each.run for each in verdict.by_device if each.result.status != "pass" or needs_tests)
        # Each host of the matrix compares speeds by its own results.
        by_origin: dict[Hashable, list[Run]] = {}
        for run in history.current_runs(column):
            origin = run.target.origin if run.target.host in project.hosts else None
            by_origin.setdefault((run.target.runner, origin), []).append(run)
        for own in by_origin.values():
            yield from (outcome.run for outcome in history.newest_outcomes(own).values())


def _statuses(probes: Sequence[ProbeResult]) -> tuple[Any, ...]:
    # This runs for every probe of every file, so the usual case makes no generator.
    return tuple(
        (each.id, each.status, each.source, tuple(finding.code for finding in each.findings))
        if each.findings
        else (each.id, each.status, each.source, ())
        for each in probes
    )


def _any_build(stack: StackRecord) -> StackRecord:
    """Each build of one content gets another image id. A verdict asks only whether there is one."""
    return replace(stack, image=stack.image and "some", reference=stack.reference and "some", size=None)


def _run_kind(run: Run) -> Hashable:
    seen = (run.observed.torch, bool(run.observed.gpu_code))
    codes = tuple(finding.code for finding in run.findings)
    setting = repr((_any_build(run.stack), run.container, run.matrix_scripts))
    return setting, run.target, seen, codes, _statuses(run.probes)


def _comparison_kind(record: ComparisonRun) -> Hashable:
    sides = [
        (_any_build(side.stack), side.container, side.settings) for side in (record.stack, record.against)
    ]
    return repr(sides), record.target, record.workload, record.source, record.thorough
