"""Makes Python import the tested tree where an editable install points at another checkout.

work-package puts this file on the PYTHONPATH of verification commands. The file `checkouts` beside
it lists the test checkout and then the repository's others, with NUL between them.
"""

from __future__ import annotations

import os
import sys

# Importing `typing` for this constant would slow the start of every interpreter.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    from _typeshed.importlib import MetaPathFinderProtocol

HERE = os.path.dirname(os.path.abspath(__file__))
with open(os.path.join(HERE, "checkouts"), "rb") as listing:
    TESTED, *OTHERS = os.fsdecode(listing.read()).split("\0")


def is_within(path: str, directory: str) -> bool:
    return (path + os.sep).startswith(directory + os.sep)


def redirected(path: str) -> str:
    """The same path in the test checkout, if it is source code in another one."""
    real = os.path.realpath(path)
    installations = {os.path.realpath(sys.prefix), os.path.realpath(sys.base_prefix)}.difference(OTHERS)
    is_installed = "site-packages" in real.split(os.sep) or any(is_within(real, top) for top in installations)
    holders = [other for other in OTHERS if is_within(real, other)]
    if is_installed or not holders or is_within(real, os.path.dirname(TESTED)):
        return path
    return TESTED + real[len(max(holders, key=len)) :]


class Redirector:
    """Stands in front of the import hook of an editable install, and corrects what that finds."""

    def __init__(self, finder: MetaPathFinderProtocol) -> None:
        self.finder = finder

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        found = self.finder.find_spec(name, path, target)
        if found is None or found.origin is None or redirected(found.origin) == found.origin:
            return None
        origin = redirected(found.origin)
        if not os.path.exists(origin):
            raise ModuleNotFoundError(f"No module named {name!r} in the tested tree", name=name)
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, origin)


def install() -> None:
    sys.path[:] = [redirected(entry) for entry in sys.path if entry != HERE]
    for finder in list(sys.meta_path):
        if "editable" in getattr(finder, "__module__", ""):
            sys.meta_path.insert(sys.meta_path.index(finder), Redirector(finder))

    # This file hides any `sitecustomize` that the interpreter has of its own, so run that too.
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


install()
