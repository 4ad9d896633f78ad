"""Python files that the user names on the command line, to register models."""

import runpy
import sys
import traceback
from collections.abc import Iterable

from qrmm.core.errors import InputError
from qrmm.core.files import PathLike, find_files


def load_plugins(paths: Iterable[PathLike]) -> None:
    """Run each file. Nothing else ever does: no study file and no stored model can name one."""
    for path in (found for pattern in paths for found in find_files(pattern)):
        sys.path.append(str(path.parent.resolve()))  # it may import its neighbours
        try:
            # As it is no importable module, its classes go to workers whole.
            runpy.run_path(str(path), run_name=f"qrmm_plugin_{path.stem}")
        except Exception as error:
            own = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == str(path)
            ]
            place = f", line {own[-1].lineno}" if own else ""
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            raise InputError(f"The plugin {path}{place}: {kind}{error}") from error
