"""Today's probes, as the probes themselves list them, and the files that a run sends along."""

import functools
import json
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from torchmatrix.model.errors import InputError, TorchmatrixError
from torchmatrix.model.own_code import SuiteFiles
from torchmatrix.model.suite import ProbeInfo, Suite
from torchmatrix.runners.job import Job, Sent
from torchmatrix.system.paths import fatbin_reader, packaged
from torchmatrix.system.process import run_process


def list_probes(
    scripts: Sequence[Path] = (), suites: Sequence[SuiteFiles] = (), left_out: Collection[Path] = ()
) -> Suite:
    """Return the built-in probes, and those of the user's scripts and pytest suites, by id.

    The paths of `left_out` do not travel with a script, even if they lie in its folder.
    """
    options = [f"--script={script}" for script in dict.fromkeys(script.absolute() for script in scripts)]
    options += [f"--leave-out={path.absolute()}" for path in left_out]
    for files in suites:
        options += ["--tests", ".", ".", _description(files)]
    finished = run_process([sys.executable, packaged("probes"), "--list", *options], timeout=300, kept=None)
    if finished.code:
        kind = InputError if finished.code == 2 else TorchmatrixError
        raise kind(finished.tail().removeprefix("probes: "))
    # Python may complain first, as about a broken .pth file, and both outputs arrive as one.
    lines = finished.output.split("\n")
    rows, _ = json.JSONDecoder().raw_decode("\n".join(lines[lines.index("[") :]))
    tests = {files.suite.id: files for files in suites}
    return {row["id"]: _probe_info({**row, "tests": tests.get(row["id"])}) for row in rows}


def _description(files: SuiteFiles) -> str:
    suite = files.suite
    settings = {"id": suite.id, "path": suite.path, "args": suite.args, "timeout": suite.timeout}
    return json.dumps({**settings, "content": files.content, "package": files.package})


def _probe_info(row: dict[str, Any]) -> ProbeInfo:
    script = Path(row["script"]) if row.get("script") else None
    fields: dict[str, Any] = {**row, "script": script, "files": tuple(row.get("files", ()))}
    return ProbeInfo(**fields)


def select_probes(suite: Suite, globs: Sequence[str] | None) -> list[ProbeInfo]:
    """Return the probes that match any glob, or all. Raise InputError if a glob matches none."""
    for glob in globs or ():
        if not any(fnmatchcase(name, glob) for name in suite):
            groups = ", ".join(dict.fromkeys(name.partition("/")[0] + "/*" for name in suite))
            raise InputError(f"No probe matches {glob!r}.", f"The groups are: {groups}.")
    chosen = list(suite.values())
    if globs:
        chosen = [probe for probe in chosen if any(fnmatchcase(probe.id, glob) for glob in globs)]
    for probe in chosen:
        if probe.refusal:
            raise InputError(probe.refusal)
    return chosen


@functools.cache
def harness_files() -> Mapping[str, Path]:
    """Return the files of the harness, by their name in a payload."""
    root = packaged("probes")
    files = {f"probes/{file.relative_to(root).as_posix()}": file for file in sorted(root.rglob("*.py"))}
    return files | {"fatbin.py": fatbin_reader()}


def with_own_code(job: Job, probes: Sequence[ProbeInfo]) -> Job:
    """Add the harness, and the scripts, tests and data of these probes, with the arguments that name them."""
    payload, arguments = _script_files(probes)
    for files in (probe.tests for probe in probes if probe.tests):
        # A copy for each suite, since tests may write there. It keeps its name, as it may be a package.
        folder = f"projects/{files.content[:12]}/{files.suite.root.name}"
        payload |= {f"{folder}/{name}": files.folder / name for name in files.files}
        arguments += ["--tests", Sent(folder), Sent(tools_folder(files)), _description(files)]
    data = next((probe.data for probe in probes if probe.data), ())
    if data:
        sizes = {each.mount_point: [each.files, each.size] for each in data}
        arguments.append(f"--data={json.dumps(sizes)}")
    payload = {**job.payload, **harness_files(), **payload}
    return replace(job, arguments=[*job.arguments, *arguments], payload=payload, data=data)


def tools_folder(files: SuiteFiles) -> str:
    """Return where in a payload a suite's pytest and other packages go."""
    return f"tools/{files.content[:12]}"


def _script_files(probes: Sequence[ProbeInfo]) -> tuple[dict[str, Path], list[str]]:
    """Return the payload of users' scripts, and the arguments that name them."""
    files: dict[str, Path] = {}
    arguments: list[str] = []
    by_script = {probe.script: probe for probe in probes if probe.script}
    for number, (script, probe) in enumerate(by_script.items()):
        # A folder for each script, since what travels with one is part of its `source`.
        folder = f"scripts/{number}"
        files |= {f"{folder}/{name}": script.parent / name for name in probe.files}
        arguments += ["--script", Sent(f"{folder}/{script.name}")]
    return files, arguments
