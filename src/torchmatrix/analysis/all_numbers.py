"""All that a report compares: each stack with its service's reference, and each GPU with a stack's first."""

from collections.abc import Sequence

from torchmatrix.analysis.cells import Cell
from torchmatrix.analysis.numbers import Number, numbers_between
from torchmatrix.analysis.row import Row
from torchmatrix.analysis.services import by_service
from torchmatrix.model.project import Project


def numbers_of(project: Project, rows: Sequence[Row]) -> tuple[Number, ...]:
    """Without a baseline, the reference on each column is the service's first stack that has values there."""
    numbers: list[Number] = []
    for members in by_service(row for row in rows if not row.retired).values():
        members.sort(key=lambda row: row.id not in project.baselines)
        numbers += _across_stacks(project, members)
        for row in members:
            on_gpus = [cell for cell in _with_values(row) if not cell.column.is_cpu]
            for cell in on_gpus[1:]:
                numbers += numbers_between(project.values, cell, on_gpus[0])
    return tuple(numbers)


def _across_stacks(project: Project, rows: Sequence[Row]) -> list[Number]:
    numbers: list[Number] = []
    references: dict[object, Cell] = {}
    for row in rows:
        for cell in _with_values(row):
            references.setdefault(cell.column, cell)
        for cell in row.measured_cells():
            reference = references.get(cell.column, cell)
            found = [] if reference is cell else numbers_between(project.values, cell, reference)
            if row.baseline:
                built_in = [number for number in found if not number.is_own]
                found = [*row.numbers(cell), *built_in]
            numbers += found
    return numbers


def _with_values(row: Row) -> list[Cell]:
    cells = row.measured_cells()
    return [cell for cell in cells if any(outcome.result.values for outcome in cell.outcomes.values())]
