import os
import re
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("GEMMSMITH_BUILD", Path(__file__).parents[2] / "build")).resolve()


@pytest.fixture
def library():
    return BUILD / "lib" / "libgemmsmith_blas.so"


@pytest.fixture
def run(tmp_path):
    """Runs a program in an empty folder. Returns all that it printed or wrote there, and the calls that we served."""

    def run_program(line, stdin=os.devnull, **variables):
        environment = {**os.environ, "GEMMSMITH_BLAS_REPORT": "1", **{key: str(v) for key, v in variables.items()}}
        with Path(stdin).open() as source:
            done = subprocess.run(
                line,
                stdin=source,
                capture_output=True,
                text=True,
                cwd=tmp_path,
                env=environment,
                timeout=600,
                check=False,
            )
        assert done.returncode == 0, done.stdout + done.stderr
        served = {}
        for symbol, calls in re.findall(r"gemmsmith: (\w+) served (\d+) calls", done.stderr):
            served.setdefault(symbol, []).append(int(calls))
        return done.stdout + done.stderr + "".join(path.read_text() for path in tmp_path.glob("*.out")), served

    return run_program
