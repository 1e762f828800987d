import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("GEMMSMITH_BUILD", Path(__file__).parents[2] / "build")).resolve()


@pytest.fixture
def gemmsmith(tmp_path, monkeypatch):
    """Runs the command on the CPU in an empty folder, checks its exit status, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, *arguments, status=0, device="cpu"):
        line = [BUILD / "bin" / "gemmsmith", command, *(["--device", device] if device else []), *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, text=True, errors="replace", timeout=300, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def test_blas():
    """The paths of a plain BLAS and of one whose results are wrong."""
    return {kind: BUILD / "lib" / f"libtest_blas_{kind}.so" for kind in ("plain", "wrong")}
