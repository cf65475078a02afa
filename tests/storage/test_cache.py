import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmark.errors import UserError
from benchmark.storage.cache import Cache
from benchmark.storage.files import atomic_folder, write_json


class Builder:
    calls = 0

    def __call__(self, folder):
        self.calls += 1
        (folder / "data").write_text("whole")


def test_an_entry_is_built_once_and_keeps_its_cost(tmp_path):
    cache, build = Cache(tmp_path), Builder()
    first, again = cache.get("stage", {"a": 1, "b": 2}, build), cache.get("stage", {"b": 2, "a": 1}, build)
    assert (build.calls, first.cost.cached, again.cost.cached) == (1, False, True)
    assert again.cost.seconds == first.cost.seconds > 0
    assert cache.get("stage", {"a": 1, "b": 3}, build).path != first.path


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "data").write_text("whale"),
        lambda folder: (folder / "data").unlink(),
        lambda folder: (folder / "entry.json").write_text("{"),
        lambda folder: (folder / "entry.json").write_text("[]"),
    ],
)
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    cache, build = Cache(tmp_path), Builder()
    damage(cache.get("stage", 1, build).path)
    assert cache.find("stage", 1) is None
    assert (cache.get("stage", 1, build).path / "data").read_text() == "whole"
    assert build.calls == 2


@pytest.mark.parametrize("damage", [lambda own: (own / "two").write_text("whale"), lambda own: (own / "list").unlink()])
def test_gathered_files_are_copied_again_only_if_they_are_damaged(tmp_path, damage):
    cache, folder = Cache(tmp_path / "cache"), tmp_path / "stored"
    files = {name: (cache.get("stage", name, Builder()), "data") for name in ("one", "two")}
    (cache.gather(files, folder, {"list": 2}) / "untouched").touch()
    assert (cache.gather(files, folder, {"list": 2}) / "untouched").exists()
    damage(folder)
    cache.gather(files, folder, {"list": 2})
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"one": "whole", "two": "whole", "list": "2\n"}


def test_a_failed_build_leaves_no_entry(tmp_path):
    def fail(folder):
        (folder / "data").write_text("half")
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        Cache(tmp_path).get("stage", 1, fail)
    assert not list(tmp_path.rglob("data"))


def test_racing_builders_build_once(tmp_path):
    build, start = Builder(), threading.Barrier(4)

    def slow(folder):
        threading.Event().wait(0.2)
        build(folder)

    def race(_):
        start.wait()
        return (Cache(tmp_path).get("stage", 1, slow).path / "data").read_text()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(race, range(4))) == ["whole"] * 4
    assert build.calls == 1


def test_a_remembered_digest_notices_a_copy_that_keeps_size_and_date(tmp_path):
    cache, file = Cache(tmp_path / "cache"), tmp_path / "weights"
    file.write_bytes(b"a" * 2**24)
    before, stat = cache.digest_of(file), file.stat()
    assert cache.digest_of(file) == before
    file.write_bytes(b"b" * 2**24)
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert cache.digest_of(file) != before


def test_an_unusable_cache_folder_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="cache_dir"):
        Cache(tmp_path / "file").get("stage", 1, Builder())


def test_a_failed_replacement_keeps_the_old_folder(tmp_path):
    write_json(tmp_path / "cell" / "result.json", 1)
    with pytest.raises(ValueError, match="JSON"), atomic_folder(tmp_path / "cell") as draft:
        write_json(draft / "result.json", float("nan"))
    assert [file.read_text() for file in tmp_path.rglob("*.json")] == ["1\n"]
