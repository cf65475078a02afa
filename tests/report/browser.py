"""Open a page in headless Chromium."""

import os
import shutil
import subprocess

import pytest

FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
FLAGS += " --disable-component-update --enable-logging=stderr --window-size=1280,900"
# Under this policy any request, even for a local file, is blocked and reported to the console.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


def visit(page, folder, script=""):
    """Return the page's DOM once `script` has run on it, and what the console said: errors and requests."""
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium")
    watch = f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
    watch += f"<script>onload = () => {{ {script}; console.log('loaded') }}</script>"
    (copy := folder / "page.html").write_text(page.read_text("utf-8").replace("<head>", f"<head>{watch}", 1), "utf-8")
    flags = FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={folder / 'profile'}", "--dump-dom", copy.as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=600)
    console = [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
    assert any('"loaded"' in line for line in console), "the console was not heard"
    return done.stdout, [line for line in console if '"loaded"' not in line]
