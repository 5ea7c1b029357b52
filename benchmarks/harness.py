"""The harness's cost for each probe: forked from one import of torch, against an interpreter each.

Usage: python -m benchmarks.harness [PYTHON]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.interpreter import ROOT, find_python

TARGET = 5.0
# Quick probes, so that nearly all of the time is the harness's. `core/rnn-half` needs a GPU.
GLOBS = (
    "env/[vlk]*",
    "forum/[lh]*",
    "forum/packed-lstm",
    "core/[abcfglms]*",
    "core/r[au]*",
    "core/rnn",
    "core/rnn-[!h]*",
)


def seconds_for(python: Path, isolation: str) -> tuple[float, int]:
    """The whole command's time, start-up included, and the number of probes that passed."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(python), str(ROOT / "probes"), "--device=cpu", f"--isolation={isolation}"]
        command += [f"--out={folder}", *(f"--probe={glob}" for glob in GLOBS)]
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=1800)
        seconds = time.perf_counter() - started
        run = json.loads(next(Path(folder).glob("*.json")).read_text())
    if run["observed"]["isolation"] != isolation or any(p["status"] != "pass" for p in run["probes"]):
        raise SystemExit(f"With --isolation {isolation}, not every probe passed in that way.")
    return seconds, len(run["probes"])


def main(arguments: list[str]) -> int:
    python = find_python(arguments[0] if arguments else None)
    # Forking goes before and after, so that a drift in the machine's speed cancels out.
    (before, count), (spawn, _), (after, _) = (seconds_for(python, way) for way in ("fork", "spawn", "fork"))
    fork = (before + after) / 2
    print(f"{count} probes, forked:               {fork:6.1f} s ({before:.1f} and {after:.1f})")
    print(f"{count} probes, an interpreter each:  {spawn:6.1f} s")
    print(f"Forking is {spawn / fork:.1f} times as fast; the target is {TARGET:g}.")
    return 0 if spawn / fork >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
