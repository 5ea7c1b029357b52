"""The recorded values of one cell against those of a reference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchmatrix.analysis.cells import Cell
from torchmatrix.analysis.history import Outcome
from torchmatrix.model.numbers import Parting, ValueComparison, ValueStore
from torchmatrix.model.run import is_own_probe
from torchmatrix.model.target import GpuSpec


@dataclass(frozen=True)
class Number:
    """One value on one stack and column, against the same value on another."""

    probe: str
    stack: str
    against: str
    found: ValueComparison
    own: Outcome
    reference: Outcome

    @property
    def column(self) -> GpuSpec:
        return self.own.run.target.column

    @property
    def against_column(self) -> GpuSpec:
        return self.reference.run.target.column

    @property
    def is_own(self) -> bool:
        """Whether the user's code recorded it. The built-in ones never decide anything."""
        return is_own_probe(self.probe)

    @property
    def was_compared(self) -> bool:
        """Whether both sides recorded it."""
        return self.found.state != "missing"

    def locate(self, store: ValueStore | None) -> Parting | None:
        """Find where in a model a value that is different begins to differ."""
        own, reference = self.own.result.values, self.reference.result.values
        if not store or not own or not reference or self.found.state != "different":
            return None
        return store.locate(own, reference, self.found.value)


def numbers_between(store: ValueStore | None, cell: Cell, reference: Cell) -> list[Number]:
    """Compare every probe that has given an answer in both cells."""
    numbers = []
    for probe in cell.verdicts:
        if has_answer(reference, probe):
            numbers += numbers_of_probe(store, probe, cell, reference)
    return numbers


def has_answer(cell: Cell, probe: str) -> bool:
    """Whether the probe got as far as recording what it records. A suite may, though a test fails."""
    outcome = cell.outcomes.get(probe)
    return bool(outcome and (outcome.result.status == "pass" or outcome.result.values))


def numbers_of_probe(store: ValueStore | None, probe: str, cell: Cell, reference: Cell) -> list[Number]:
    """Compare one probe's values. Where the cell has several devices, the worst speaks for each value."""
    theirs = reference.outcomes[probe]
    disputed = {
        found.value
        for other in _results_of(reference, probe)
        if other is not theirs
        for found in compare_outcomes(store, other, theirs)
        if found.state in ("different", "varies")
    }
    worst: dict[object, Number] = {}
    for own in _results_of(cell, probe):
        for found in compare_outcomes(store, own, theirs):
            if found.state in ("identical", "close") and found.value in disputed:
                found = ValueComparison(found.value, "varies", detail="the reference's devices disagree")
            earlier = worst.get(found.value)
            if earlier is None or found.badness < earlier.found.badness:
                worst[found.value] = Number(probe, cell.stack, reference.stack, found, own, theirs)
    return list(worst.values())


def compare_outcomes(store: ValueStore | None, own: Outcome, theirs: Outcome) -> Iterator[ValueComparison]:
    """Compare the values of two results of one probe."""
    if store is None or not (own.result.values or theirs.result.values):
        return
    for found in store.compare(own.result.values, theirs.result.values):
        if found.state == "different" and _are_alike(own, theirs):
            found = replace(found, state="varies", detail="another run of the same stack differs")
        yield found


def _results_of(cell: Cell, probe: str) -> Iterator[Outcome]:
    verdict = cell.verdicts[probe]
    yield verdict.outcome
    for each in verdict.by_device:
        if each is not verdict.outcome and each.result.status == "pass":
            yield each


def _are_alike(own: Outcome, other: Outcome) -> bool:
    """Whether two results are of one stack and one probe, on one kind of device."""
    if own.result.source != other.result.source or own.run.container != other.run.container:
        return False
    return own.run.stack.is_same_as(other.run.stack) and own.run.target.column == other.run.target.column


def nearest_first(cells: Sequence[Cell], column: GpuSpec) -> list[Cell]:
    """Order a reference's cells: on that column, that model, another GPU, the CPU. Simulations stay apart."""

    def remoteness(cell: Cell) -> tuple[bool, ...]:
        other = cell.column
        return other != column, other.gpu != column.gpu, other.is_cpu, other.capability != column.capability

    return sorted((cell for cell in cells if cell.column.simulated == column.simulated), key=remoteness)
