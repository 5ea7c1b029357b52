"""summary.md, for a pull request or a job summary."""

from collections.abc import Iterator

from torchmatrix.analysis.causes import group_by_cause
from torchmatrix.analysis.cells import Cell
from torchmatrix.analysis.columns import column_label
from torchmatrix.analysis.overview import Overview
from torchmatrix.analysis.recommend import Recommendation
from torchmatrix.model.text import printable
from torchmatrix.publish import words
from torchmatrix.publish.facts import fact_lines
from torchmatrix.publish.markdown import MOST_ITEMS, bullets, comment, escaped, table_row
from torchmatrix.publish.numbers.pairs import by_pair
from torchmatrix.publish.numbers.words import baseline_warnings, pair_title, tally
from torchmatrix.publish.pytest_section import suite_runs
from torchmatrix.publish.reach import main_columns, predicted_reach
from torchmatrix.publish.set_aside import dismissal_title

_MOST_CELLS = 1_000


def render_summary(overview: Overview) -> str:
    """Return the text of summary.md."""
    blocks = [
        "## torchmatrix",
        *_decision(overview),
        *_unusable(overview),
        *_table(overview),
        *_failures(overview),
        *_own_code(overview),
        *_changes(overview),
        *_dismissed(overview),
    ]
    return comment(blocks, "The rest is in index.html.")


def _decision(overview: Overview) -> Iterator[str]:
    answers = words.shown_answers(overview.recommendation)
    for answer in answers:
        yield from _answer(overview, answer)
    if overview.recommendation.fleet:
        stacks = words.some(list(map(escaped, overview.verified_stacks)), MOST_ITEMS)
        yield f"Verified on the whole fleet: {stacks or 'no stack'}."
    yield from (escaped(warning.replace("`", '"')) for warning in baseline_warnings(overview))
    for answer in answers:
        if answer.service and answer.rejected:
            yield f"Not chosen for {escaped(answer.service)}:"
        yield bullets(
            f"**{escaped(rejection.stack)}** {escaped(rejection.summary)}" for rejection in answer.rejected
        )


def _answer(overview: Overview, answer: Recommendation) -> Iterator[str]:
    decision = words.decision_of(answer)
    basis = decision.basis if decision.kind == "no-fleet" else escaped(decision.basis)
    yield f"**{escaped(words.lead_of(answer) + decision.headline)}.** {basis}"
    if answer.stack and (command := words.ship_command(overview.project, overview.row(answer.stack).stack)):
        # Indented, since no text can close such a block. After a list it would be a part of that.
        yield f"    {' '.join(printable(command).split())}"
    lines = [f"{title}: {text}" for title, text in fact_lines(answer.facts).items()]
    lines += [change.message for change in answer.changes]
    yield bullets(escaped(line.replace("`", '"')) for line in lines)


def _unusable(overview: Overview) -> Iterator[str]:
    if files := overview.project.unusable:
        yield "### Result files that count against a pass"
        yield bullets(f"{escaped(each.finding.message)} {escaped(each.finding.fix)}" for each in files)


def _dismissed(overview: Overview) -> Iterator[str]:
    if dismissals := overview.project.dismissals:
        yield "### Dismissed results"
        yield bullets(
            f"{escaped(dismissal_title(each))}: {escaped(each.reason)}" for each in reversed(dismissals)
        )


def _table(overview: Overview) -> Iterator[str]:
    columns = main_columns(overview)
    rows = overview.rows_by_service[: max(1, _MOST_CELLS // (len(columns) + 1))]
    if not rows:
        return
    header = ["Stack", *(escaped(column_label(column)) for column in columns), "Predicted to run on"]
    body = []
    for row in rows:
        cells = [_cell(row.cell(column)) for column in columns]
        body.append(
            [escaped(words.row_title(overview, row)), *cells, f"*{escaped(predicted_reach(row, overview))}*"]
        )
    yield "\n".join(table_row(line) for line in (header, ["---"] * len(header), *body))
    left_out = len(overview.rows) - len(rows)
    more = f" index.html has {words.counted(left_out, 'more stack')}." if left_out else ""
    yield f"**Bold** is measured. *Italic* is predicted from the binaries, and has not been run.{more}"


def _cell(cell: Cell) -> str:
    word = words.state_word(cell)
    flags = "".join(f" ({flag})" for flag in words.flags_of(cell))
    if cell.evidence == "simulated":
        return word + flags
    return (f"**{words.MARKS[word]} {word}**" if cell.runs else f"*{word}*") + flags


def _failures(overview: Overview) -> Iterator[str]:
    items = []
    for cause in group_by_cause(overview.cells):
        first = cause.occurrences[0].finding
        where = escaped(words.places_of(cause))
        if reason := words.why_it_decides_nothing(cause):
            where += f"; {reason}"
        link = f" <{first.link}>" if words.web_link(first.link) else ""
        advice = f"{escaped(words.first_message(cause.occurrences))} {escaped(first.fix)}{link}"
        items.append(f"**{escaped(cause.code)}** ({where}): {advice}")
    if items:
        yield from ("### Failures", bullets(items))


def _own_code(overview: Overview) -> Iterator[str]:
    suites = []
    for name, runs in suite_runs(overview).items():
        for run in runs:
            where = f"{name} in {run.cell.stack} on {column_label(run.cell.column)}"
            suites.append(f"{escaped(where)}: {run.tally}")
    if suites:
        yield from ("### Your tests", bullets(suites))
    if pairs := by_pair(number for number in overview.numbers if number.is_own):
        yield "### Recorded values"
        yield bullets(f"{escaped(pair_title(pair[0]))}: {tally(pair)}" for pair in pairs)


def _changes(overview: Overview) -> Iterator[str]:
    items = []
    for kind, title in words.CHANGE_TITLES.items():
        for diff in overview.changes_of(kind):
            probes = words.some([change.name for change in diff.of_kind(kind)], 3)
            item = f"**{title}**: {escaped(probes)} in {escaped(words.diff_title(diff))}"
            if diff.differences:
                item += f" ({escaped(words.some(list(map(str, diff.differences)), 3))})"
            items.append(item)
    if items:
        yield from ("### Since the previous run", bullets(items))
