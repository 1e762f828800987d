"""The `gemmsmith` command of a wheel, which holds the compiled program."""

import os
import signal
import sys
from pathlib import Path

from gemmsmith._host import nvrtc_folders


def main() -> None:
    folders = [*map(str, nvrtc_folders()), os.environ.get("LD_LIBRARY_PATH", "")]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(Path(__file__).with_name("bin") / "gemmsmith", sys.argv)
