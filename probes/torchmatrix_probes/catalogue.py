"""Lists the probes from their source, so that listing needs no torch."""

import ast
import fnmatch
import functools
import hashlib
import json
import os
import re
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from torchmatrix_probes.companions import companions
from torchmatrix_probes.definition import BadInput, Json
from torchmatrix_probes.meaning import Module, hash_of, meaning_of
from torchmatrix_probes.parts import UNDER_ALL, UNDER_TIMED, all_parts, version_of
from torchmatrix_probes.refusal import why_refused

PACKAGE = os.path.dirname(os.path.abspath(__file__))
_GROUPS = ("env", "forum", "core", "feature", "regression", "numbers", "user", "pytest", "train")
_WORKLOAD = re.compile(rb"^\s*@(\w+\.)?workload\b", re.MULTILINE)
_LISTED_OPTIONS = ("link", "timed", "patience", "needs_device", "since", "capability")


class Entry(NamedTuple):
    id: str
    source: str
    summary: str = ""
    link: Optional[str] = None
    timed: bool = False
    script: Optional[str] = None
    files: Tuple[str, ...] = ()
    module: Optional[str] = None
    patience: int = 1
    needs_device: bool = True
    since: Optional[str] = None
    capability: Optional[str] = None
    # Why a script must not be run. It is still listed, so that a report can be made.
    refusal: Optional[str] = None
    # For a pytest suite: where it is, and how to run it.
    tests: Optional[Json] = None

    @property
    def is_own(self) -> bool:
        """Whether it is the user's code."""
        return bool(self.script or self.tests)

    def info(self) -> Json:
        keys = (
            "id",
            "source",
            "summary",
            "link",
            "timed",
            "script",
            "files",
            "since",
            "capability",
            "refusal",
        )
        return {key: getattr(self, key) for key in keys}


def list_probes(
    scripts: Sequence[str], suites: Sequence[Sequence[str]] = (), left_out: Sequence[str] = ()
) -> List[Entry]:
    """Every probe, in running order."""
    names = sorted(name[:-3] for name in os.listdir(os.path.join(PACKAGE, "suite")) if name.endswith(".py"))
    entries = [entry for name in names for entry in _entries_of("suite." + name)]
    entries += _script_entries(scripts, left_out)
    entries += [_suite_entry(*suite) for suite in suites]
    return sorted(entries, key=lambda entry: (entry.timed, _GROUPS.index(entry.id.split("/")[0])))


def select(entries: Sequence[Entry], globs: Sequence[str]) -> List[Entry]:
    def matches(entry: Entry, glob: str) -> bool:
        return entry.id == glob or fnmatch.fnmatchcase(entry.id, glob)

    for glob in globs:
        if not any(matches(entry, glob) for entry in entries):
            raise BadInput(f"No probe matches {glob!r}. Ids look like forum/packed-lstm; --list shows them.")
    return [entry for entry in entries if not globs or any(matches(entry, glob) for glob in globs)]


@functools.lru_cache(maxsize=None)
def _module(name: str) -> Module:
    with open(os.path.join(PACKAGE, *name.split(".")) + ".py", "rb") as file:
        return Module(file.read())


def _source(module: str, function: ast.FunctionDef, timed: bool) -> str:
    """The probe's own code, what it uses of the suite, and the versions of the parts that it relies on."""
    code, imports = _module(module).behind(function)
    ours = [name.split(" ")[0].split(".")[1:] for name in imports if name.startswith("torchmatrix_probes.")]
    for sibling in sorted({path[1] for path in ours if path[0] == "suite"}):
        code.append(meaning_of(_module("suite." + sibling).statements))
    parts = {path[0] for path in ours}.intersection(all_parts())
    return hash_of(text.encode() for text in (*code, *imports, *_versions(timed, parts)))


def _versions(timed: bool, imported: Iterable[str] = ()) -> List[str]:
    parts = {*UNDER_ALL, *imported, *(UNDER_TIMED if timed else ())}
    return [version_of(part) for part in sorted(parts)]


def _entries_of(module: str) -> Iterator[Entry]:
    for node in _module(module).statements:
        if not isinstance(node, ast.FunctionDef):
            continue
        for call in node.decorator_list:
            if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "probe":
                id = ast.literal_eval(call.args[0])
                options = {
                    k.arg: ast.literal_eval(k.value) for k in call.keywords if k.arg in _LISTED_OPTIONS
                }
                summary = " ".join((ast.get_docstring(node) or "").split("\n\n")[0].split())
                source = _source(module, node, options.get("timed", False))
                yield Entry(id, source, summary, module=module, **options)


def _script_entries(scripts: Sequence[str], left_out: Sequence[str]) -> List[Entry]:
    entries: Dict[str, Entry] = {}
    for script in scripts:
        if not os.path.isfile(script):
            raise BadInput(f"The script {script} is not a file. Check its path.")
        id = "user/" + os.path.splitext(os.path.basename(script))[0]
        other = entries[id].script if id in entries else None
        if other is None:
            entries[id] = _script_entry(id, script, left_out)
        elif not os.path.samefile(other, script):
            raise BadInput(f"The scripts {other} and {script} would both be the probe {id}. Rename one.")
    return list(entries.values())


def _script_entry(id: str, script: str, left_out: Sequence[str]) -> Entry:
    folder, name = os.path.split(os.path.abspath(script))
    files = companions(folder, name, left_out)
    parts, timed, refusal = [os.fsencode(name)], False, None
    for relative in files:
        try:
            with open(os.path.join(folder, relative), "rb") as file:
                content = file.read()
        except OSError as error:
            raise BadInput(f"{error.filename} cannot be read: {error.strerror}.") from error
        parts += [os.fsencode(relative), hashlib.sha256(content).digest()]
        if relative == name:
            timed = b"torchmatrix_probes" in content and bool(_WORKLOAD.search(content))
            refusal = why_refused(name, content)
    source = hash_of([*parts, *(version.encode() for version in _versions(timed, ["recording"]))])
    entry = Entry(id, source, f"Your script {name}.", timed=timed, script=script, files=tuple(files))
    return entry._replace(refusal=refusal and f"The script {script} {refusal}")


def _suite_entry(root: str, tools: str, description: str) -> Entry:
    """The host program chooses a suite's files, and gives their hash as its `content`."""
    tests = {**json.loads(description), "root": os.path.abspath(root), "tools": os.path.abspath(tools)}
    versions = _versions(False, ["recording", "testing"])
    source = hash_of(text.encode() for text in (tests["content"], *versions))
    return Entry(tests["id"], source, f"Your tests in {tests['path']}.", tests=tests)
