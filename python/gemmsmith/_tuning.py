"""Which kernel a product takes, and the search for a faster one."""

import os
from dataclasses import dataclass, field
from typing import Any, Unpack, overload

from gemmsmith import _gemmsmith
from gemmsmith._formula import Call, Keywords
from gemmsmith._matmul import Operand
from gemmsmith._settings import info, note_tuning


@dataclass(frozen=True)
class Explanation:
    problem: str  #: For people to read, as is `reason`.
    kernel: str  #: What matmul() takes now. Names hold for one version of the library.
    reason: str
    seconds: float | None  #: As measured, if this very problem has been tuned.
    untuned_seconds: float | None
    candidates: dict[str, float] = field(repr=False)  #: Each kernel that accepts it, with its estimated seconds.
    rejections: dict[str, str] = field(repr=False)  #: Each family that does not, with its reason.


def explain(a: Operand[Any], b: Operand[Any], out: Any = None, **keywords: Unpack[Keywords]) -> Explanation:
    """The choice of a kernel for these arguments of matmul(). Nothing is compiled or run."""
    return Explanation(*_gemmsmith.explain(*Call(a, b, out, keywords).described()))


@overload
def tune(workload: str | os.PathLike[str], /, *, device: str | None = None) -> list[Explanation]: ...
@overload
def tune(a: Any, b: Any, /, out: Any = None, **keywords: Unpack[Keywords]) -> Explanation: ...
def tune(first: Any, /, *rest: Any, **keywords: Any) -> Explanation | list[Explanation]:
    """Measures the kernels for these arguments of matmul(), or for each problem of a workload file.

    A file's `device` is "cpu", "cuda" or "cuda:N", and by default the first GPU if there is one.

    Later products take the winner, and so do later processes if there is a tuning file. The arrays are not touched,
    and a problem that has a result is not measured again.
    """
    note_tuning()
    if isinstance(first, str | os.PathLike):
        return _tune_workload(first, *rest, **keywords)
    return _tune_product(first, *rest, **keywords)


def _tune_workload(workload: str | os.PathLike[str], *, device: str | None = None) -> list[Explanation]:
    if device is None:
        device = "cpu" if info()["unavailable"] else "cuda"
    return [Explanation(*fields) for fields in _gemmsmith.tune_workload(os.fsencode(workload), str(device))]


def _tune_product(a: Any, b: Any, out: Any = None, **keywords: Any) -> Explanation:
    arguments = Call(a, b, out, keywords).described()
    _gemmsmith.Plan(*arguments, True)
    return Explanation(*_gemmsmith.explain(*arguments))
