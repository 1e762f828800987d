"""Settings of the whole process, and facts about it."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import Any

from gemmsmith import _gemmsmith

_has_tuned = _is_tuning_online = os.environ.get("GEMMSMITH_TUNE", "") not in ("", "0")
_record_file = os.environ.get("GEMMSMITH_RECORD_FILE", "")


def note_tuning() -> None:
    global _has_tuned
    _has_tuned = True


def is_tuning_online() -> bool:
    return _is_tuning_online


def may_be_tuned() -> bool:
    """Whether timings, of this process or of another, may choose a kernel."""
    return _has_tuned or bool(_gemmsmith.tuning_file())


def configure(
    *,
    num_threads: int | None = None,
    isa: str | None = None,
    verbose: int | None = None,
    online_tuning: bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    tuning_file: str | os.PathLike[str] | None = None,
    record_file: str | os.PathLike[str] | None = None,
) -> None:
    """Changes the settings that are given, for plans made from now on. Each starts from its GEMMSMITH_* variable.

    A `num_threads` of 0 restores the default. An empty string lifts the cap of `isa`, and stands for no file or folder.
    """
    global _is_tuning_online, _record_file
    if num_threads is not None:
        _gemmsmith.set_num_threads(num_threads)
    if isa is not None:
        _gemmsmith.set_isa(isa)
    if verbose is not None:
        _gemmsmith.set_verbose(verbose)
    if online_tuning is not None:
        if online_tuning:
            note_tuning()
        _is_tuning_online = online_tuning
        _gemmsmith.set_online_tuning(online_tuning)
    if cache_dir is not None:
        _gemmsmith.set_cache_dir(os.fspath(cache_dir))
    if tuning_file is not None:
        _gemmsmith.set_tuning_file(os.fspath(tuning_file))
    if record_file is not None:
        _gemmsmith.set_record_file(os.fspath(record_file))
        _record_file = os.fspath(record_file)


@contextlib.contextmanager
def recording_to(path: str | os.PathLike[str]) -> Iterator[None]:
    before = _record_file
    configure(record_file=path)
    try:
        yield
    finally:
        configure(record_file=before)


def info() -> dict[str, Any]:
    """The version, the main settings, and facts about each device, whose wording may change. It opens every GPU."""
    devices = {"cpu": dict(_gemmsmith.properties("cpu"))}
    unavailable = {}
    for index in itertools.count():
        try:
            devices[f"cuda:{index}"] = dict(_gemmsmith.properties(f"cuda:{index}"))
        except (RuntimeError, ValueError) as error:
            if index == 0:
                unavailable["cuda"] = str(error)
            break
    return {
        "version": _gemmsmith.version(),
        "num_threads": _gemmsmith.num_threads(),
        "cache_dir": _gemmsmith.cache_dir(),
        "tuning_file": _gemmsmith.tuning_file(),
        "devices": devices,
        "unavailable": unavailable,
    }
