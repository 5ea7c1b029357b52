"""The grid and a diff, for the terminal. Captured text is never read as markup."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from torchmatrix.analysis.causes import group_by_cause
from torchmatrix.analysis.cells import Cell
from torchmatrix.analysis.columns import gpu_label
from torchmatrix.analysis.diff import REGRESSIONS, Change, Diff
from torchmatrix.analysis.overview import Overview
from torchmatrix.analysis.speed.ranking import describe_ratio
from torchmatrix.model.numbers import ValueStore
from torchmatrix.model.target import AMD64, GpuSpec
from torchmatrix.publish import words
from torchmatrix.publish.answers import print_answer
from torchmatrix.publish.console import open_console, plain_text, say
from torchmatrix.publish.numbers.pairs import by_pair
from torchmatrix.publish.numbers.terminal import print_numbers
from torchmatrix.publish.numbers.words import baseline_warnings, pair_title, tally
from torchmatrix.publish.reach import main_columns, predicted_reach

_STYLES = {"pass": "bold green", "fail": "bold red", "incomplete": "bold yellow"}
_CELL_WIDTH, _REACH_WIDTH, _GAP = 12, 19, 3
_MOST_CAUSES = 8
_MOST_PAIRS = 8
_MOST_TESTS = 50


def print_overview(overview: Overview) -> None:
    """Print the grid, the main causes of failure, and the recommendation. Services' answers come first."""
    console = open_console()
    answers = words.shown_answers(overview.recommendation)
    if answers[0].service:
        for answer in answers:
            print_answer(console, answer)
    if overview.rows:
        pages = list(_pages(overview, console.width))
        for columns in pages:
            console.print(_table(overview, columns, with_reach=columns is pages[-1]))
    for cause in group_by_cause(overview.cells)[:_MOST_CAUSES]:
        title = f"{cause.code}: {words.places_of(cause)}"
        if reason := words.why_it_decides_nothing(cause):
            say(console, f"{title} ({reason})", "yellow")
        else:
            say(console, title, "red")
        fix = cause.occurrences[0].finding.fix
        say(console, f"{words.first_message(cause.occurrences)} {fix}", indent=2)
    for pair in by_pair(number for number in overview.numbers if number.is_own)[:_MOST_PAIRS]:
        say(console, f"Recorded values of {pair_title(pair[0])}: {tally(pair)}.")
    for warning in baseline_warnings(overview):
        say(console, warning, "yellow")
    if not answers[0].service:
        print_answer(console, answers[0])


def print_diffs(diffs: Sequence[Diff], values: ValueStore | None = None) -> None:
    """Print what changed in each diff, and what differed between its runs."""
    console = open_console()
    for diff in diffs:
        say(console, words.diff_title(diff), "bold")
        of_tests = [change for change in diff.changes if change.test]
        for change in [*(change for change in diff.changes if not change.test), *of_tests[:_MOST_TESTS]]:
            _print_change(console, change)
        if more := len(of_tests[_MOST_TESTS:]):
            say(console, f"--json has {words.counted(more, 'more test')}.", indent=2)
        if not diff.changes:
            say(console, "No probe changed.", indent=2)
        for row in diff.other_speeds:
            caveat = "" if row.low else ", from separate runs"
            say(
                console,
                f"{row.verdict:<9}{row.workload}  {describe_ratio(row)} the throughput{caveat}",
                indent=2,
            )
            for finding in row.findings:
                say(console, f"{finding.message} {finding.fix}", indent=11)
        print_numbers(console, diff.numbers, values)
        if diff.differences:
            say(console, f"Differs: {words.some(list(map(str, diff.differences)), 12)}", "dim", indent=2)


def _print_change(console: Console, change: Change) -> None:
    if change.speed:
        how = describe_ratio(change.speed)
    else:
        how = f"{change.old or 'absent'} -> {change.new or 'absent'}"
    if change.kind in REGRESSIONS:
        style = "red"
    elif change.new == "pass":
        style = "green"
    else:
        style = "yellow"
    say(console, f"{change.kind:<9}{change.name}  {how}", style, indent=2)
    for finding in change.findings[:1]:
        say(console, f"{finding.message} {finding.fix}", indent=11)


def _pages(overview: Overview, width: int) -> Iterator[list[GpuSpec]]:
    """As many columns at a time as fit beside the stacks' ids."""
    room = width - max((len(words.row_title(overview, row)) for row in overview.rows), default=0) - _GAP
    page: list[GpuSpec] = []
    used = 0
    for column in main_columns(overview):
        needed = max(len(gpu_label(column)), _CELL_WIDTH) + _GAP
        if page and used + needed > room:
            yield page
            page, used = [], 0
        page.append(column)
        used += needed
    if page and used + _REACH_WIDTH > room:
        yield page
        page = []
    yield page


def _table(overview: Overview, columns: Sequence[GpuSpec], *, with_reach: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Stack", overflow="fold")
    for column in columns:
        lines = (gpu_label(column), column.driver, None if column.platform == AMD64 else column.platform)
        table.add_column(plain_text("\n".join(filter(None, lines))), overflow="fold")
    if with_reach:
        table.add_column("Predicted to run on")
    for row in overview.rows_by_service:
        name = plain_text(words.row_title(overview, row) + ("\n(not in the matrix)" if row.retired else ""))
        reach = [plain_text(predicted_reach(row, overview), "italic")] if with_reach else []
        table.add_row(name, *(_cell(row.cell(column)) for column in columns), *reach)
    return table


def _cell(cell: Cell) -> Text:
    if cell.evidence == "simulated":
        text = plain_text(cell.state, "dim")
    elif cell.runs:
        text = plain_text(cell.state, _STYLES[cell.state])
    else:
        text = plain_text(
            words.state_word(cell) if cell.column.is_cpu else f"predicted: {cell.state}", "dim italic"
        )
    return Text.assemble(text, *((f"\n({flag})", "yellow") for flag in words.flags_of(cell)))
