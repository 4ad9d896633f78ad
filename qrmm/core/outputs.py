"""Writing outputs so that neither a failure nor a slip of the hand loses anything."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from qrmm.core.errors import InputError
from qrmm.core.files import PathLike

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_output(
    path: PathLike, kind: str, is_own: Callable[[Path], bool], inputs: Iterable[Path] = ()
) -> Path:
    """Refuse an output that cannot be written, or would replace anything but its own kind."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"The output {path} is a folder. Give a file name.")
    if path.exists():
        if any(path.samefile(other) for other in inputs):
            raise InputError(f"The output {path} is also an input. Choose another name.")
        if not path.is_file() or (path.stat().st_size and not is_own(path)):
            raise InputError(
                f"The output {path} exists and is not a qrmm {kind} file, so it was left as it "
                "is. Choose another name, or delete it first."
            )
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"Cannot write in {path.parent}.")
    return path


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds."""
    path = Path(path).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".qrmm-", dir=path.parent))
        try:
            yield scratch / path.name
            os.replace(scratch / path.name, path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(
            f"There is no room to write {path} ({error.strerror}). No file was changed by that."
        ) from error


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
