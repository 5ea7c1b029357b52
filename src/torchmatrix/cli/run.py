from dataclasses import asdict
from typing import Annotated, get_args

import typer

from torchmatrix.cli.options import (
    AsJson,
    BaseImage,
    GpuIds,
    HostNames,
    MatrixFile,
    MaxAge,
    OnCpu,
    ProbeGlobs,
    Scripts,
    StackGlobs,
    Timeout,
    parsed,
    parsed_max_age,
)
from torchmatrix.cli.output import fail_with, print_json, print_note, print_report
from torchmatrix.commands import run as command
from torchmatrix.config import values
from torchmatrix.config.load import load_matrix
from torchmatrix.model.comparison import SpeedMode
from torchmatrix.model.errors import AnswerIsNo, InputError
from torchmatrix.model.hosts import HOSTS_AT_ONCE
from torchmatrix.model.matrix import DEFAULT_FILE, Matrix
from torchmatrix.model.sizes import parse_size
from torchmatrix.model.text import printable
from torchmatrix.publish.progress import showing_progress
from torchmatrix.publish.words import counted
from torchmatrix.scheduling.run_options import RunOptions


def run(
    file: MatrixFile = DEFAULT_FILE,
    stack: StackGlobs = None,
    probe: ProbeGlobs = None,
    script: Scripts = None,
    gpu: GpuIds = None,
    cpu: OnCpu = False,
    host: HostNames = None,
    base: BaseImage = None,
    timeout: Timeout = None,
    require: Annotated[
        list[str] | None,
        typer.Option("--require", metavar="GLOB", help="Exit 1 unless these stacks pass on the whole fleet."),
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Also run what has a current result.")] = False,
    max_age: MaxAge = None,
    disk_budget: Annotated[
        str | None,
        typer.Option("--disk-budget", metavar="30g", help="Remove images as needed to stay within it."),
    ] = None,
    speed: Annotated[
        str,
        typer.Option(
            "--speed",
            metavar="off|headline|thorough",
            help="Which workloads the stacks are compared on. With off, none is tuned either.",
        ),
    ] = "headline",
    skip_cannot: Annotated[
        bool, typer.Option("--skip-cannot", help="Leave out cells that are predicted `cannot`.")
    ] = False,
    parallel: Annotated[
        int, typer.Option("--parallel", metavar="N", min=1, help="How many hosts work at once.")
    ] = HOSTS_AT_ONCE,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would run, with its Jobs or batch scripts.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Lock, build and probe the stacks, and write the report."""
    options = RunOptions(
        stacks=stack or (),
        probes=probe or (),
        scripts=script or (),
        gpus=gpu or (),
        cpu=cpu,
        hosts=host or (),
        parallel=parallel,
        base=parsed("--base", values.base, base),
        timeout=timeout,
        require=require or (),
        again=again,
        not_before=parsed_max_age(max_age),
        disk_budget=parsed("--disk-budget", parse_size, disk_budget),
        speed=_speed_mode(speed),
        skip_cannot=skip_cannot,
        dry_run=dry_run,
    )
    matrix = load_matrix(file)
    if dry_run:
        _show_dry_run(matrix, options, as_json)
        return
    with showing_progress() as progress:
        outcome = command.run_matrix(matrix, options, progress)
    print_report(outcome.overview, outcome.project.site, as_json)
    fail_with([*outcome.errors, *(AnswerIsNo(unmet.message, unmet.fix) for unmet in outcome.unmet)])


def _speed_mode(text: str) -> SpeedMode:
    modes: tuple[SpeedMode, ...] = get_args(SpeedMode)
    for mode in modes:
        if mode == text:
            return mode
    raise InputError(f"--speed: {text!r} is not a mode.", f"Choose one of {', '.join(modes)}.")


def _show_dry_run(matrix: Matrix, options: RunOptions, as_json: bool) -> None:
    with showing_progress() as progress:
        cells, errors = command.dry_run(matrix, options, progress)
    if as_json:
        print_json({"jobs": [asdict(cell) for cell in cells]})
    else:
        for cell in cells:
            probes = counted(len(cell.probes), "probe")
            print(printable(f"# {cell.stack} on {cell.host}, {cell.gpu or 'CPU'}: {probes}"))
            print(printable(cell.submission or ""), end="")
    print_note(f"A run would measure {counted(len(cells), 'cell')}. Nothing was built or submitted.")
    if options.require:
        print_note("A dry run does not judge --require, so its exit code says nothing about the gate.")
    fail_with(errors)
