"""The decorator of every Numba kernel. Import kernel modules late: Numba is slow to load."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function without the GIL, and cache it on disk wherever that is possible."""

    def decorate(function: Callable[..., Any]) -> Any:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            return numba.njit(cache=True, **settings)(function)
        except RuntimeError:  # Neither the install folder nor the user's cache can be written.
            return numba.njit(**settings)(function)

    return decorate
