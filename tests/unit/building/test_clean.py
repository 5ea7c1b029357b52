import re
from pathlib import Path

import torchmatrix
from torchmatrix.building.clean import remove_cached_files


def test_only_the_locks_and_the_notes_on_containers_stay_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHMATRIX_CACHE", str(tmp_path / "cache"))
    for file in Path(torchmatrix.__file__).parent.rglob("*.py"):
        for name in re.findall(r'cache_folder\(\) / "([^"]+)"', file.read_text(encoding="utf-8")):
            (tmp_path / "cache" / name).mkdir(parents=True, exist_ok=True)
    remove_cached_files()
    assert {folder.name for folder in (tmp_path / "cache").iterdir()} == {"locks", "stranded"}
