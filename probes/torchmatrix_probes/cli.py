"""`python probes`: arguments in, exit code out."""

import argparse
import json
import os
import signal
import sys
from typing import Any, List

from torchmatrix_probes.catalogue import list_probes, select
from torchmatrix_probes.definition import BadInput, release
from torchmatrix_probes.harness import DEFAULT_TIMEOUT
from torchmatrix_probes.recording.recorder import MOST_BYTES


def main(arguments: List[str]) -> int:
    if arguments[:1] == ["--child"]:
        from torchmatrix_probes.harness.child import serve_fresh

        return serve_fresh(int(arguments[1]), json.loads(arguments[2]))
    if arguments[:1] == ["--worker"]:
        from torchmatrix_probes.turns.channel import Channel
        from torchmatrix_probes.turns.worker import work

        token, requests, job = json.loads(arguments[1])
        work(Channel(token, requests), job)
        return 0
    options = _parser().parse_args(arguments)
    if options.inventory:
        from torchmatrix_probes.testing.inventory import inventory

        print("\n" + json.dumps({"inventory": inventory()}))
        return 0
    if options.digest:
        from torchmatrix_probes.stack.packages import content, installed_packages, packages_digest

        print("\n" + packages_digest({name: found.version for name, found in installed_packages().items()}))
        if options.content:
            print(json.dumps(content(options.content)))
        return 0
    try:
        entries = select(list_probes(options.script, options.tests, options.leave_out), options.probe)
        if options.list:
            print(json.dumps([entry.info() for entry in entries], indent=1))
            return 0
        _check(options)
        for entry in entries:
            if entry.refusal:
                raise BadInput(entry.refusal)
        from torchmatrix_probes.harness.session import run_session
        from torchmatrix_probes.turns.server import serve_turns

        signal.signal(signal.SIGTERM, _interrupt)
        (serve_turns if options.turns else run_session)(entries, options)
    except BadInput as error:
        print(f"probes: {error}", file=sys.stderr)
        return 2
    except (KeyboardInterrupt, BrokenPipeError):
        return 130
    return 0


def _interrupt(*_: Any) -> None:
    raise KeyboardInterrupt


def _check(options: argparse.Namespace) -> None:
    if not 0 < options.timeout < float("inf"):
        raise BadInput("--timeout takes a number of seconds above 0.")
    if options.expect_uuid and options.device == "cpu":
        raise BadInput("--expect-uuid names a GPU, so it does not go with --device cpu.")
    if options.expect_cudnn is not None and not release(options.expect_cudnn):
        raise BadInput(f"--expect-cudnn takes a version such as 9.10.2, not {options.expect_cudnn!r}.")
    if options.out is not None:
        try:
            os.makedirs(options.out, exist_ok=True)
        except OSError as error:
            raise BadInput(f"The folder {options.out} cannot be made: {error.strerror}.") from error
        if not os.access(options.out, os.W_OK | os.X_OK):
            raise BadInput(f"The folder {options.out} cannot be written. Give another with --out.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python probes", description="Probes the torch of this interpreter.", allow_abbrev=False
    )
    add = parser.add_argument
    add("--list", action="store_true", help="print the probes as JSON, and run nothing")
    add("--digest", action="store_true", help="print the digest of the installed packages, and run nothing")
    add("--content", choices=("dockerfile", "interpreter"), help=argparse.SUPPRESS)
    add("--out", metavar="DIR", help="write a result file into this folder")
    add(
        "--device",
        choices=("auto", "cpu", "cuda"),
        default="auto",
        help="auto takes the CPU only when the machine has no NVIDIA device",
    )
    add("--expect-uuid", metavar="UUID", help="the GPU or MIG slice that the run must land on")
    add("--expect-cudnn", metavar="VERSION", help="the cuDNN that was installed in place of torch's own")
    add("--probe", metavar="GLOB", action="append", default=[], help="run only these probes")
    add("--script", metavar="FILE", action="append", default=[], help="add your script as a probe")
    add(
        "--timeout",
        metavar="S",
        type=float,
        default=DEFAULT_TIMEOUT,
        help="seconds for each probe (default: %(default)g)",
    )
    add(
        "--isolation",
        choices=("auto", "fork", "spawn"),
        default="auto",
        help="fork each probe from one import of torch, or give each a fresh interpreter",
    )
    add("--fatbin-reader", metavar="FILE", help="torchmatrix's fatbin.py, to record the stack's GPU code")
    add("--events", metavar="TOKEN", help="print progress as JSON lines that start with this token")
    add("--ask-before-timing", action="store_true", help="wait for a line of input before timed probes")
    add("--ask-before-each", action="store_true", help="wait for a line of input before each untimed probe")
    add("--no-tuning", action="store_true", help="train each workload plain, and try no tuned variants")
    # The host program's own: see runners/suite.py.
    add("--inventory", action="store_true", help=argparse.SUPPRESS)
    add("--tests", nargs=3, action="append", default=[], help=argparse.SUPPRESS)
    add("--leave-out", action="append", default=[], help=argparse.SUPPRESS)
    add("--data", type=json.loads, default={}, help=argparse.SUPPRESS)
    add("--scratch", type=os.path.abspath, help=argparse.SUPPRESS)
    add("--values-limit", type=int, default=MOST_BYTES, help=argparse.SUPPRESS)
    add("--turns", metavar="TOKEN", help=argparse.SUPPRESS)
    return parser
