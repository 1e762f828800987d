"""Tells which library is asking, where one operator or method must mean two things."""

import sys
from types import FrameType

# They only pass a call on.
_INTERMEDIARIES = (
    *("gemmsmith.", "torch._", "torch.overrides", "torch.functional", "torch.utils._"),
    *("torch.nn.functional", "torch.nn.modules.module"),
)


def is_called_by(name: str) -> bool:
    """`name` is that of a package, of a module, or of a module's function."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_INTERMEDIARIES):
        frame = frame.f_back
    return frame is not None and f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}.".startswith(f"{name}.")
