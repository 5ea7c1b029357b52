"""Sentences about recorded values."""

from collections import Counter
from collections.abc import Sequence

from torchmatrix.analysis.columns import column_label, labels
from torchmatrix.analysis.numbers import Number
from torchmatrix.analysis.overview import Overview
from torchmatrix.model.numbers import NUMBER_STATES, Parting
from torchmatrix.model.text import some


def tally(numbers: Sequence[Number]) -> str:
    """Count the states, worst first: `1 different, 12 identical`."""
    counts = Counter(number.found.state for number in numbers)
    return ", ".join(f"{counts[state]:,} {state}" for state in NUMBER_STATES if counts[state])


def baseline_warnings(overview: Overview) -> list[str]:
    """Say where `baseline:` checks nothing. They name no value, so a public page has them too."""
    baselines, rows = overview.project.baselines, overview.candidates(None)
    are_some_free = any(not row.baseline and row.id not in baselines for row in rows)
    warnings = []
    for name in baselines:
        held = [row for row in rows if row.baseline and row.baseline.id == name]
        if not held and are_some_free:
            warnings.append(f"No stack is held to the baseline {name}, since no other has its `service:`.")
        if cells := [cell for row in held for cell in row.measured_cells() if row.passes_uncompared(cell)]:
            stacks = some(list(dict.fromkeys(cell.stack for cell in cells)), 4)
            where = labels((cell.column for cell in cells), 4)
            warnings.append(
                f"No value of {stacks} was compared with the baseline, {name}, for a pass on {where}. "
                "That takes a call of `record` in a script or a test that both run."
            )
    return warnings


def origin(number: Number) -> str:
    """Name the test or the probe that recorded it."""
    return number.found.value.test or number.probe


def pair_title(number: Number) -> str:
    """Say what is compared with what, and where."""
    here, there = column_label(number.column), column_label(number.against_column)
    if number.stack == number.against:
        return f"{number.stack} on {here}, against itself on {there}"
    if here == there:
        return f"{number.stack} against {number.against}, on {here}"
    return f"{number.stack} on {here}, against {number.against} on {there}"


def where_they_part(parting: Parting) -> str:
    """Word the place, and the size of the difference before and after it."""
    module = f"`{parting.module}`"
    match parting.kind:
        case "jump":
            operator = f", at `{parting.operator}`" if parting.operator else ""
            before = f"{parting.before:.1g}" if parting.before else "0"
            return (
                f"They part in {module}{operator}: the difference jumps from {before} to {parting.after:.2g}."
            )
        case "weights":
            return f"The weights of {module} already differ, by {parting.after:.2g}. Load them from a file."
        case "input":
            return (
                f"The input of {module} already differs, by {parting.after:.2g}, so the cause is before it."
            )
        case "growth":
            return (
                f"No module makes a jump. Rounding starts in {module}, at {parting.before:.1g}, "
                f"and grows to {parting.after:.2g}."
            )
        case "outside":
            return "Every module's output agrees, so the difference arises after the forward pass."
        case "beyond":
            return "They agree as far as the trace goes, which ends before the model does."
