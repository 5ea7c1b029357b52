"""`baseline:`: a cell is a pass only if the values that the user records match that stack's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from torchmatrix.analysis.cells import Cell
from torchmatrix.analysis.columns import column_label
from torchmatrix.analysis.history import Outcome
from torchmatrix.analysis.numbers import Number, compare_outcomes, has_answer, nearest_first, numbers_of_probe
from torchmatrix.model.finding import Finding
from torchmatrix.model.numbers import ValueStore
from torchmatrix.model.own_code import DATA_MARK
from torchmatrix.model.run import FAILING_STATUSES, SCRIPT_GROUP, ProbeResult, is_own_probe
from torchmatrix.model.target import GpuSpec

_FIXES = {
    "missing": "Record it on both stacks, and copy results/values/ along with the results.",
    "varies": (
        "The script or test that records it runs twice, without the other tests. Seed it there, keep its "
        "files in a temporary folder, or give `record` a larger `tolerance`."
    ),
}


@dataclass(frozen=True)
class Baseline:
    """The stack to match."""

    id: str
    # Those that have current results.
    cells: Sequence[Cell]
    # The probes that it is asked to run.
    probes: Collection[str]
    # From --max-age. A failure outlasts it, but the values that came with the failure do not.
    not_before: datetime | None = None


def own_numbers(store: ValueStore | None, cell: Cell, baseline: Baseline) -> list[Number]:
    """Compare the user's values with the baseline's on the same column, or else on its nearest."""
    numbers = []
    for probe in filter(is_own_probe, cell.verdicts):
        reference = _reference_for(cell.outcomes[probe], cell.column, baseline)
        # What a skip leaves out is missing only where the baseline shows that the probe applies.
        if reference and (has_answer(cell, probe) or reference.column == cell.column):
            numbers += numbers_of_probe(store, probe, cell, reference)
    return numbers


def differs_from(store: ValueStore | None, outcome: Outcome, baseline: Baseline) -> bool:
    """Whether one result has a value of the user's that is different from the baseline's."""
    probe = outcome.result.id
    if not outcome.result.values or not is_own_probe(probe):
        return False
    reference = _reference_for(outcome, outcome.run.target.column, baseline)
    compared = compare_outcomes(store, outcome, reference.outcomes[probe]) if reference else ()
    return any(found.state == "different" for found in compared)


def held_to_baseline(store: ValueStore | None, cell: Cell, baseline: Baseline) -> Cell:
    """Fail a cell if a value is different, and leave a pass open if one cannot be compared."""
    if cell.state == "fail":
        return cell
    numbers = own_numbers(store, cell, baseline)
    parts = dict.fromkeys(part for each in baseline.cells for part in each.not_checked)
    if numbers and parts:
        cell = replace(cell, not_checked=(*cell.not_checked, f"its baseline ({', '.join(parts)})"))
    if different := [number for number in numbers if number.found.state == "different"]:
        return replace(cell, state="fail", findings=(_differs(different), *cell.findings))
    if cell.state != "pass":
        return cell
    unmatched = [_not_compared(number) for number in numbers if _leaves_open(number)][:1]
    for probe in filter(is_own_probe, cell.verdicts):
        if _lacks_reference(probe, cell, baseline):
            message = f"{probe} has no current pass on the baseline, {baseline.id}, to compare values with."
            fix = f"Run the baseline too, with --stack {baseline.id}, or copy its results here."
            unmatched.append(Finding("numbers-not-compared", message, fix))
    if unmatched:
        return replace(cell, state="incomplete", findings=(*unmatched, *cell.findings))
    return cell


def _reference_for(own: Outcome, column: GpuSpec, baseline: Baseline) -> Cell | None:
    probe = own.result.id
    for cell in nearest_first(baseline.cells, column):
        if not has_answer(cell, probe):
            continue
        theirs = cell.outcomes[probe]
        is_recent = baseline.not_before is None or theirs.run.started >= baseline.not_before
        if is_recent and _what_was_run(theirs.result) == _what_was_run(own.result):
            return cell
    return None


def _what_was_run(result: ProbeResult) -> str:
    """Each stack's newest result tells which data, or which --script, is current. The two may disagree.

    Of a suite only the data must agree, since a stack may give it settings of its own.
    """
    return result.source if result.id.startswith(SCRIPT_GROUP) else result.source.partition(DATA_MARK)[2]


def _lacks_reference(probe: str, cell: Cell, baseline: Baseline) -> bool:
    if not has_answer(cell, probe) or _reference_for(cell.outcomes[probe], cell.column, baseline):
        return False
    verdicts = [each.verdicts[probe] for each in baseline.cells if probe in each.verdicts]
    theirs = [outcome for verdict in verdicts for outcome in verdict.by_device]
    if any(outcome.result.values for outcome in (cell.outcomes[probe], *theirs)):
        # A script from the command line is in no stack's list, and is meant for all.
        return probe in baseline.probes or probe.startswith(SCRIPT_GROUP)
    # With no values here, only a run of the baseline shows whether some are missing.
    ran = [verdict.outcome.result.status for verdict in verdicts]
    return probe in baseline.probes and not {"skip", *FAILING_STATUSES}.intersection(ran)


def _leaves_open(number: Number) -> bool:
    found, reference = number.found, number.reference.result
    if found.state == "varies":
        return True
    if found.state != "missing":
        return False
    if found.is_new:
        # The baseline has no such number to match, unless a failure kept it from recording one.
        return reference.status != "pass"
    own = number.own.result
    if own.source == reference.source or not found.value.test:
        return True
    # A stack with `args:` of its own may choose other tests. One that it chose must record as much.
    test_and_file = (found.value.test, found.value.test.partition("::")[0])
    return any(test.name in test_and_file for test in own.tests)


def _differs(different: Sequence[Number]) -> Finding:
    number = different[0]
    found = number.found
    message = f"{_named(number)} differs from the baseline, {_reference(number)}: {found.how}."
    if len(different) > 1:
        message += f" So do {len(different) - 1} more."
    # `diff` pairs only results of one GPU model.
    is_paired = number.against_column.gpu == number.column.gpu
    viewer = f"`torchmatrix diff {number.against} {number.stack}`" if is_paired else "A full report's page"
    fix = (
        f"{viewer} shows where they part. If the change is "
        "acceptable, give `record` a larger `tolerance`, or make this stack the `baseline:`."
    )
    return Finding("numbers-differ", message, fix)


def _not_compared(number: Number) -> Finding:
    found = number.found
    message = f"{_named(number)} cannot be compared with the baseline, {_reference(number)}: {found.detail}."
    return Finding("numbers-not-compared", message, _FIXES[found.state])


def _named(number: Number) -> str:
    return f"The value `{number.found.value}` of {number.found.value.test or number.probe}"


def _reference(number: Number) -> str:
    if number.against_column == number.column:
        return number.against
    return f"{number.against} on {column_label(number.against_column)}"
