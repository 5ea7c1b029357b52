"""Which files travel with a user's script."""

import fnmatch
import os
from typing import Iterator, List, Sequence, Set

from torchmatrix_probes.definition import BadInput

MOST_FILES = 2000
MOST_MIB = 64
IGNORE_FILE = ".torchmatrixignore"
# `export` lists its files there. They come from results, and must not make those stale.
_EXPORTED = ".torchmatrix-export"
_FOLDERS_LEFT_OUT = ("__pycache__", "node_modules", "site-packages", "*.egg-info")
_OUR_FILES = ("results", "site", "matrix.yaml", "matrix.yml", "matrix.lock")
# A folder that holds one of these is an environment or a cache, whatever it is called.
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def companions(folder: str, script: str, left_out: Sequence[str] = ()) -> List[str]:
    """The files of the script's folder, relative to it, the script among them.

    `left_out` are the paths of the matrix's own files and of its data.
    """
    if _is_common_ground(folder):
        return [script]
    files, size = [script], 0
    for relative in _walk(folder, _ignore_patterns(folder), set(map(os.path.realpath, left_out))):
        if relative == script:
            continue
        files.append(relative)
        size += os.path.getsize(os.path.join(folder, relative))
        if len(files) > MOST_FILES or size > MOST_MIB << 20:
            raise BadInput(
                f"The files beside {script} travel with it, and {folder} holds more than the limit of "
                f"{MOST_FILES} files or {MOST_MIB} MiB (reached at {relative}). Move the script and what it "
                f"needs to a folder of their own, or list what to leave out in {IGNORE_FILE} there."
            )
    return sorted(files)


def _is_common_ground(folder: str) -> bool:
    """What lies beside a script in such a folder has nothing to do with it, and may be private."""
    places = ["/", "/tmp", "/var/tmp", "/dev/shm", os.path.expanduser("~"), os.environ.get("TMPDIR") or "/"]
    return os.path.realpath(folder) in map(os.path.realpath, places)


def _ignore_patterns(folder: str) -> List[str]:
    try:
        with open(os.path.join(folder, IGNORE_FILE), "rb") as file:
            data = file.read()
    except OSError:
        return []
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    lines = (line.strip().rstrip("/") for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def _walk(folder: str, ignored: List[str], left_out: Set[str]) -> Iterator[str]:
    def is_wanted(path: str) -> bool:
        name, relative = os.path.basename(path), os.path.relpath(path, folder)
        if name.startswith(".") or name.endswith((".pyc", "~")) or relative in _OUR_FILES:
            return False
        return os.path.realpath(path) not in left_out and not any(
            fnmatch.fnmatchcase(name, glob) or fnmatch.fnmatchcase(relative, glob.lstrip("/"))
            for glob in ignored
        )

    # The real folders that were passed on the way to each one. A link back to any of them would loop.
    trails = {folder: [os.path.realpath(folder)]}
    exported: Set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        exported.update(_exported_into(parent))
        kept = []
        trail = trails.pop(parent)
        for name in sorted(folders):
            path = os.path.join(parent, name)
            real = os.path.realpath(path)
            leads_up = (trail[0] + os.sep).startswith(real.rstrip(os.sep) + os.sep)
            if is_wanted(path) and not _is_generated(path) and real not in trail and not leads_up:
                trails[path] = [*trail, real]
                kept.append(name)
        folders[:] = kept
        for name in sorted(names):
            path = os.path.join(parent, name)
            if is_wanted(path) and path not in exported and os.path.isfile(path) and os.access(path, os.R_OK):
                yield os.path.relpath(path, folder)


def _exported_into(folder: str) -> List[str]:
    try:
        with open(os.path.join(folder, _EXPORTED), encoding="utf-8", errors="replace") as file:
            return [os.path.join(folder, name) for name in file.read().splitlines()]
    except OSError:
        return []


def _is_generated(folder: str) -> bool:
    if any(fnmatch.fnmatchcase(os.path.basename(folder), glob) for glob in _FOLDERS_LEFT_OUT):
        return True
    return any(os.path.exists(os.path.join(folder, marker)) for marker in _MARKERS)
