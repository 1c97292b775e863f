"""Create temporary files for the libraries that read only from a path."""

import sys
import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path


class TemporaryCopy:
    """A temporary file that lives as long as this object. Write to `file`, then open `path`.

    On Linux it has no directory entry, so no signal can leave the user's data on disk. Other
    systems cannot reopen such a file with an offset of its own, so there it has a name.
    """

    def __init__(self) -> None:
        with ExitStack() as stack:
            if sys.platform == "linux":
                self.file = stack.enter_context(tempfile.TemporaryFile())
                self.path = Path(f"/proc/self/fd/{self.file.fileno()}")
            else:
                self.file = stack.enter_context(tempfile.NamedTemporaryFile(delete_on_close=False))
                self.path = Path(self.file.name)
            weakref.finalize(self, stack.pop_all().close)
