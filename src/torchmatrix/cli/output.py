"""Answers go to standard output; notes and errors go to standard error."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchmatrix.cli.ci_log import inert_json
from torchmatrix.model.errors import TorchmatrixError
from torchmatrix.model.text import printable

if TYPE_CHECKING:
    from torchmatrix.analysis.overview import Overview


def print_json(value: object) -> None:
    """Print a command's JSON answer."""
    print(inert_json(json.dumps(value, indent=2)))


def print_note(text: str) -> None:
    """Print a note on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def print_report(overview: "Overview", site: Path, as_json: bool) -> None:
    """Print a report as text or JSON, and say where its page is."""
    # Here, since every command imports this module as it starts.
    from torchmatrix.publish.data import matrix_json
    from torchmatrix.publish.numbers.words import baseline_warnings
    from torchmatrix.publish.terminal import print_overview

    if as_json:
        print_json(matrix_json(overview))
        for warning in baseline_warnings(overview):
            print_note(warning)
    else:
        print_overview(overview)
    print_note(f"Report: {site / 'index.html'}")


def print_error(error: TorchmatrixError) -> None:
    """Print an error's log, message and fix."""
    if error.log:
        print_note(error.log.rstrip())
    print_note(f"error: {error.message}")
    if error.fix:
        print_note(f"  fix: {error.fix}")


def fail_with(errors: Sequence[TorchmatrixError]) -> None:
    """End a command that went on past these errors. Each different one is printed once."""
    for error in {str(error): error for error in errors}.values():
        print_error(error)
    if errors:
        raise SystemExit(max(error.exit_code for error in errors))
