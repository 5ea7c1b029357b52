from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from torchmatrix.cli.options import AsJson, MatrixFile, MaxAge, parsed_extras, parsed_max_age
from torchmatrix.cli.output import print_json, print_note
from torchmatrix.cli.version_flags import Gpus, parsed
from torchmatrix.config import values
from torchmatrix.config.gpu_names import named_gpus
from torchmatrix.model.errors import AnswerIsNo, InputError
from torchmatrix.model.fleet import FleetEntry
from torchmatrix.model.matrix import DEFAULT_FILE
from torchmatrix.model.project import Project


def recommend(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[PATH]", help="A project's file or folder. Implies --any-release."),
    ] = None,
    file: MatrixFile = DEFAULT_FILE,
    gpu: Gpus = None,
    any_release: Annotated[
        bool,
        typer.Option("--any-release", help="Find the newest torch build that the stack's packages fit."),
    ] = False,
    stack: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="The stack whose packages to keep. Implies --any-release."),
    ] = None,
    python: Annotated[str | None, typer.Option(metavar="V", help="For PATH. Default: its own.")] = None,
    extra: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An extra of PATH. May be repeated.")
    ] = None,
    max_age: MaxAge = None,
    as_json: AsJson = False,
) -> None:
    """Name each service's stack for the whole fleet, or find how far it can be upgraded."""
    from torchmatrix.analysis.overview import build_overview
    from torchmatrix.commands.recommend import Question, recommend_any_release
    from torchmatrix.project.judging import open_results
    from torchmatrix.publish.answers import print_recommendation
    from torchmatrix.publish.data import recommendation_json
    from torchmatrix.publish.numbers.words import baseline_warnings
    from torchmatrix.publish.progress import showing_progress
    from torchmatrix.publish.upgrade import upgrades_json
    from torchmatrix.upgrading.answer import Upgrade

    named = [FleetEntry(spec) for spec in named_gpus(gpu or ())]
    not_before = parsed_max_age(max_age)
    question = Question(
        path, tuple(stack or ()), parsed("python", python, values.python), parsed_extras(extra)
    )
    results = open_results(
        file, (), print_note, lambda project: replace(_on_fleet(project, named), not_before=not_before)
    )
    project, overview = results.project, build_overview(results)
    found = overview.recommendation
    upgrades: Sequence[Upgrade] = ()
    if not found.fleet:
        raise InputError(
            "There is no fleet, and nothing has run on a GPU.",
            "Name your GPUs, such as `--gpu T4:535 --gpu H100:580`, or list them under `fleet:`.",
        )
    has_candidates = bool(project.stacks or results.runs)
    if any_release or question != Question() or not has_candidates:
        with showing_progress() as progress:
            found, upgrades = recommend_any_release(
                overview, question, lambda step: progress.step("recommend", step)
            )
    if as_json:
        print_json(upgrades_json(found, upgrades) if upgrades else recommendation_json(found))
    else:
        print_recommendation(project, found, upgrades)
    for warning in baseline_warnings(overview):
        print_note(warning)
    if not found.fits:
        raise typer.Exit(AnswerIsNo.exit_code)


def _on_fleet(project: Project, named: Sequence[FleetEntry]) -> Project:
    """Put the GPUs of --gpu in place of the matrix's fleet, if any were named."""
    from torchmatrix.analysis.columns import covers

    fleet = []
    for entry in named:
        required: list[str] = []
        for own in project.fleet:
            # What the matrix requires of a GPU holds on any driver.
            if covers(replace(own.column, driver=None), entry.column):
                required += own.required
        fleet.append(replace(entry, required=tuple(required)))
    return replace(project, fleet=tuple(fleet) or project.fleet)
