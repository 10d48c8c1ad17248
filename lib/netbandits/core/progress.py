"""A progress bar for interactive use, which leaves no output in logs or saved notebooks."""

import html
import sys
from typing import Any

from tqdm import tqdm
lazy from IPython.display import display

_COMPILATION_NOTICE = "a policy's first use compiles it, in up to 15 s"


class _ProgressBar(tqdm):
    """A bar that shows its postfix only until the first update."""

    def update(self, n: float | None = 1) -> bool | None:
        self.postfix = None
        return super().update(n)


class _CellOutput:
    """A file that writes one line of cell output. It starts and ends empty, for nbval's sake."""

    def __init__(self) -> None:
        self._handle = display({}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        line = html.escape(text.strip())
        self._handle.update({"text/html": f"<pre>{line}</pre>"} if line else {}, raw=True)


def create_progress_bar(total: int, show: bool | None) -> Any:
    """Return a bar for `total` runs. If `show` is None, show it only in a terminal or notebook."""
    ipython = sys.modules.get("IPython")
    options: dict[str, Any] = {
        "total": total,
        "unit": "run",
        "leave": False,
        "postfix": _COMPILATION_NOTICE,
    }
    if show is not False and hasattr(ipython and ipython.get_ipython(), "kernel"):
        return _ProgressBar(file=_CellOutput(), ascii=False, position=0, **options)
    return _ProgressBar(disable=None if show is None else not show, **options)
