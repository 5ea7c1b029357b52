"""All probes of a matrix: the built-in ones, its scripts and its pytest suites, with their data."""

import hashlib
import json
import shutil
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from torchmatrix.locking.content import own_files
from torchmatrix.model.errors import InputError
from torchmatrix.model.matrix import Matrix
from torchmatrix.model.own_code import DATA_MARK, UNKNOWN_DATA, DataSet, PytestSuite, SuiteFiles
from torchmatrix.model.suite import ProbeInfo, Suites
from torchmatrix.runners.payload import reading
from torchmatrix.runners.suite import list_probes


def list_suites(matrix: Matrix, scripts: Sequence[Path] = (), copy_to: Path | None = None) -> Suites:
    """List the probes, with further scripts from the command line.

    A run gives `copy_to`. Its tests then run from a copy, so that they are what was hashed, whatever is
    edited meanwhile.
    """
    of_stacks = list(dict.fromkeys(suite for entry in matrix.entries for suite in entry.tests))
    left_out = {*own_files(matrix), *matrix.data.values()}
    files = _Files(left_out, copy_to)
    suites = [files.of(suite) for suite in matrix.tests]
    shared = dict(list_probes([*matrix.scripts, *scripts], suites, left_out))
    own = {suite: list_probes((), [files.of(suite)])[suite.id] for suite in of_stacks}
    for name, probe in shared.items():
        if probe.script in matrix.scripts:
            shared[name] = replace(probe, in_matrix=True)
    if matrix.data and (own or any(probe.is_own for probe in shared.values())):
        data = _data_here(matrix)
        shared = {name: _with_data(probe, data) for name, probe in shared.items()}
        own = {suite: _with_data(probe, data) for suite, probe in own.items()}
    return Suites(shared, own)


def check_data(matrix: Matrix, probes: Sequence[ProbeInfo]) -> None:
    """Raise InputError if one of these probes, which are about to run, needs data that is not here."""
    if any(probe.lacks_data for probe in probes):
        missing = ", ".join(str(path) for path in matrix.data.values() if not path.exists())
        fix = f"Correct it. Paths are relative to {matrix.file.name}."
        raise InputError(f"`data:` names {missing}, which this machine does not have.", fix)


def _data_here(matrix: Matrix) -> tuple[DataSet, ...] | None:
    """None on a machine that only reads results, and lacks the data."""
    from torchmatrix.suites.data import read_data

    if not all(path.exists() for path in matrix.data.values()):
        return None
    return tuple(read_data(name, path) for name, path in sorted(matrix.data.items()))


def _with_data(probe: ProbeInfo, data: tuple[DataSet, ...] | None) -> ProbeInfo:
    if not probe.is_own:
        return probe
    if data is None:
        return replace(probe, source=probe.source + DATA_MARK + UNKNOWN_DATA)
    digest = _hash_of([(each.name, each.digest) for each in data])[:16]
    return replace(probe, source=probe.source + DATA_MARK + digest, data=data)


def _hash_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


class _Files:
    """Lists, copies and hashes each project once, however many suites it has."""

    def __init__(self, left_out: Collection[Path], copy_to: Path | None) -> None:
        self._left_out = left_out
        self._copy_to = copy_to
        self._projects: dict[Path, tuple[Path, dict[str, str]]] = {}

    def of(self, suite: PytestSuite) -> SuiteFiles:
        from torchmatrix.suites.own_package import own_package

        if suite.root not in self._projects:
            self._projects[suite.root] = self._read(suite.root)
        folder, hashes = self._projects[suite.root]
        path = suite.path.partition("::")[0]
        if path != "." and not any(name == path or name.startswith(f"{path}/") for name in hashes):
            raise InputError(
                f"No file of {suite.root / path} would travel with the tests: it is empty, or ignored.",
                "Check .gitignore. In .torchmatrixignore, a line that starts with ! takes a path in again.",
            )
        content = _hash_of([hashes, suite.path, suite.args, suite.packages, suite.timeout])
        package = own_package(folder)
        return SuiteFiles(suite, folder, tuple(hashes), content, package.name if package else None)

    def _read(self, root: Path) -> tuple[Path, dict[str, str]]:
        from torchmatrix.suites.project_files import project_files

        folder = self._copy_to / str(len(self._projects)) if self._copy_to else root
        hashes = {}
        for name in project_files(root, self._left_out):
            with reading(root / name):
                if self._copy_to:
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(root / name, folder / name)
                hashes[name] = hashlib.sha256((folder / name).read_bytes()).hexdigest()
        return folder, hashes
