"""One stack across all columns."""

from dataclasses import replace
from functools import cached_property

from torchmatrix.analysis.baseline import Baseline, differs_from, held_to_baseline, own_numbers
from torchmatrix.analysis.cells import Cell, judge_cell
from torchmatrix.analysis.columns import covers
from torchmatrix.analysis.history import History, Outcome
from torchmatrix.analysis.numbers import Number
from torchmatrix.cuda.versions import numbers, shortened
from torchmatrix.model.finding_codes import Effect, codes_with
from torchmatrix.model.project import Project
from torchmatrix.model.run import Observed, is_own_probe
from torchmatrix.model.target import PLATFORMS, GpuSpec

_NOT_BUILT = codes_with(Effect.NO_IMAGE)


class Row:
    """A stack and its results. Each cell is judged when it is first asked for."""

    def __init__(
        self, project: Project, history: History, *, retired: bool = False, to_match: "Row | None" = None
    ) -> None:
        self.history = history
        self.stack = history.stack
        self.id = history.stack.id
        # It has results, but the matrix no longer names it.
        self.retired = retired
        self.has_packages = self.id in project.packages
        self._project = project.for_stack(self.id)
        self._to_match = to_match
        self._cells: dict[GpuSpec, Cell] = {}
        self._broken: dict[str, Cell | None] = {}

    def cell(self, column: GpuSpec) -> Cell:
        """Return the stack's cell on exactly that column."""
        if column not in self._cells:
            self._cells[column] = self._differing_at_any_age(column) or self._judged(column)
        return self._cells[column]

    def _judged(self, column: GpuSpec) -> Cell:
        if not self.baseline:
            return judge_cell(self._project, self.history, column)
        cell = judge_cell(self._project, self.history, column, self.differs)
        return held_to_baseline(self._project.values, cell, self.baseline) if cell.runs else cell

    def _differing_at_any_age(self, column: GpuSpec) -> Cell | None:
        """A value that differs is a failure, which age does not clear."""
        if not self._to_match or not self._project.not_before:
            return None
        cell = self._ageless.cell(column)
        return cell if cell.has_other_numbers else None

    @cached_property
    def _ageless(self) -> "Row":
        to_match = self._to_match._ageless if self._to_match else None
        return Row(replace(self._project, not_before=None), self.history, to_match=to_match)

    def numbers(self, cell: Cell) -> list[Number]:
        """Return the user's recorded values in one of its cells, each against the baseline's."""
        baseline = self._ageless.baseline if self._differing_at_any_age(cell.column) else self.baseline
        return own_numbers(self._project.values, cell, baseline) if baseline else []

    def differs(self, outcome: Outcome) -> bool:
        """Whether one of its results has a value that is different from the baseline's."""
        return self.baseline is not None and differs_from(self._project.values, outcome, self.baseline)

    def passes_uncompared(self, cell: Cell) -> bool:
        """Whether one of its cells is a pass with no value compared, though there is a baseline."""
        if not self.baseline or cell.state != "pass":
            return False
        return not any(number.was_compared for number in self.numbers(cell))

    def measured_cells(self) -> list[Cell]:
        """Return the cells that have current results, in the order in which they were first run."""
        return [cell for cell in map(self.cell, self.history.by_column) if cell.runs]

    @cached_property
    def baseline(self) -> Baseline | None:
        """The stack whose recorded values this one must match."""
        row = self._to_match
        if row is None:
            return None
        return Baseline(row.id, row.measured_cells(), row._project.suite.keys(), self._project.not_before)

    def deciding_cell(self, wanted: GpuSpec) -> Cell:
        """What speaks for a GPU of the fleet: results on its model and driver branch, or the prediction.

        An entry with no driver, or no model, covers several of those. A failure on any of them decides,
        and then a kill or an error.
        """
        cells = [self.cell(found) for found in self.history.by_column if covers(wanted, found)]
        if measured := [cell for cell in cells if cell.runs]:
            return max(measured, key=lambda cell: (_precedence(cell), cell.column.driver == wanted.driver))
        predicted = self.cell(wanted)
        return replace(cells[-1], doubts=predicted.doubts) if cells else predicted

    def serving_cell(self, wanted: GpuSpec) -> Cell:
        """As `deciding_cell`, but a stack that is broken in itself gets credit only where it is verified."""
        cell = self.deciding_cell(wanted)
        if cell.verified or cell.state == "fail" or (cell.state != "pass" and _cannot(cell)):
            return cell
        if wanted.platform not in self._broken:
            self._broken[wanted.platform] = self._unbuilt(wanted.platform) or self._failing(wanted.platform)
        return self._broken[wanted.platform] or cell

    def _unbuilt(self, platform: str) -> Cell | None:
        """Stands for the newest try at locking and building it, if that failed."""
        history = self.history
        for run in reversed(history.all_current_runs()):
            if run.target.platform != platform:
                continue
            has_run = any(result.status != "error" for result in run.probes)
            if has_run and not history.is_outside_image(run):
                return None
            if not has_run and any(finding.code in _NOT_BUILT for finding in run.findings):
                column = run.target.column
                prediction = self.cell(column).prediction
                return Cell(
                    self.id, column, "incomplete", prediction, run.findings, runs=(run,), unbuilt=True
                )
        return None

    def _failing(self, platform: str) -> Cell | None:
        """A failure that is not down to one GPU: any on the CPU, or your code's where the basics work."""
        for column in self.history.by_column:
            cell = self.cell(column)
            if column.platform != platform or column.simulated:
                continue
            if cell.has_other_numbers or (column.is_cpu and cell.failures):
                return cell
            if any(map(is_own_probe, cell.failures)) and not cell.fails_basics and not _cannot(cell):
                return cell
        return None

    @property
    def versions(self) -> dict[str, str]:
        """What was seen inside the stack, or else what it asks for."""
        stack = self.stack
        seen = next(filter(None, map(self.history.observed, PLATFORMS)), Observed())
        found = {
            "torch": (seen.torch or stack.torch or "").partition("+")[0],
            "CUDA": shortened(seen.cuda or stack.cuda or "", 2),
            "cuDNN": shortened(seen.cudnn or stack.cudnn or "", 3),
            "Python": shortened(seen.python or stack.python or "", 2),
        }
        return {name: version for name, version in found.items() if version}

    @property
    def newness(self) -> tuple[tuple[int, ...], ...]:
        """Sort key: the versions of torch, CUDA, cuDNN and Python."""
        versions = self.versions
        return tuple(numbers(versions.get(name, "")) for name in ("torch", "CUDA", "cuDNN", "Python"))


def _precedence(cell: Cell) -> tuple[bool, ...]:
    return cell.state == "fail", cell.is_in_doubt, cell.verified, cell.state == "pass"


def _cannot(cell: Cell) -> bool:
    return cell.prediction.state == "cannot"
