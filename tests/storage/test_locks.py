"""A cache that several machines and users share."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from benchmark.storage import files, locks
from benchmark.storage.cache import Cache
from benchmark.storage.locks import is_held, write_lock

HOLDER = """
import os, pathlib, socket, sys
if sys.argv[2] == "elsewhere":
    import platform
    socket.gethostname = platform.node = lambda: "elsewhere"
from benchmark.storage import files, locks
locks.LEASE_SECONDS = 1.2
with locks.write_lock(folder := pathlib.Path(sys.argv[1]), ""), files.atomic_folder(folder):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("host", ["here", "elsewhere"])
def test_a_killed_holders_lock_is_taken_over_and_a_living_ones_is_not(tmp_path, monkeypatch, host):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.2)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[2]}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path / "entry", host], **pipes) as holder:
        holder.stdout.readline()
        assert is_held(tmp_path / "entry")
        files.clear_drafts(tmp_path / "entry")  # as a writer would whose lock had failed
        assert len(list(tmp_path.glob(".entry.*/"))) == 1
        holder.kill()
    with write_lock(tmp_path / "entry", ""):
        assert len(list(tmp_path.glob(".entry.*/"))) == (host == "elsewhere")
    monkeypatch.setattr(files, "DRAFT_SECONDS", -1)
    with write_lock(tmp_path / "entry", ""):
        assert not list(tmp_path.glob(".entry.*/"))


@pytest.mark.skipif(os.name != "posix" or os.getuid() != 0, reason="needs the right to become other users")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_two_users_share_a_cache_whatever_their_umask():
    def as_user(user, keys):
        if not (child := os.fork()):
            code = 1
            try:
                os.setuid(user)
                os.umask(0o077)
                entries = [
                    cache.get("stage", key, lambda into: (into / "by").write_text(str(user)) and None) for key in keys
                ]
                code = [(entry.path / "by").read_text() for entry in entries] != [str(1000 + key) for key in keys]
            finally:
                os._exit(code)
        return os.waitpid(child, 0)[1]

    with tempfile.TemporaryDirectory() as folder:
        (cache := Cache(Path(folder))).root.chmod(0o777)
        cache.get("warm-up", 0, lambda into: None)  # all imports, while the libraries can be read
        assert (as_user(1001, [1]), as_user(1002, [1, 2]), as_user(1001, [2])) == (0, 0, 0)
