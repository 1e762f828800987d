"""Reads what measure.py stored."""

import json
import re
from typing import Any

from measure import RESULTS


def result_of(run: str) -> dict[str, Any]:
    path = RESULTS / f"{run}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def parsed(run: str, pattern: str) -> list[tuple[str, ...]]:
    """The groups of `pattern`, for each line that a tool printed and that it matches."""
    return [found.groups() for line in result_of(run).get("lines", []) if (found := re.fullmatch(pattern, line))]


def jobs_of(run: str) -> list[tuple[str, ...]]:
    """What a script of bench/torch printed: the work, the way it was done, its microseconds and its speed."""
    return parsed(run, r"(.+?)  +(\S.*?) +([\d.]+) us +([\d.]+)")
