"""Makes Python import the tested tree where an editable install points at another checkout.

work-package puts this file on the PYTHONPATH of verification commands. The file `checkouts` beside
it lists the test checkout and then the repository's other checkouts, separated by NUL.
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
    TEST_CHECKOUT, *OTHER_CHECKOUTS = os.fsdecode(listing.read()).split("\0")


def is_within(path: str, directory: str) -> bool:
    return (path + os.sep).startswith(directory + os.sep)


def is_installed(real_path: str) -> bool:
    """Whether the path belongs to the interpreter or to an installed package, and so is not source code."""
    # A virtualenv made at the top of a checkout must not make the whole checkout count as installed.
    prefixes = {os.path.realpath(sys.prefix), os.path.realpath(sys.base_prefix)}.difference(OTHER_CHECKOUTS)
    return "site-packages" in real_path.split(os.sep) or any(is_within(real_path, top) for top in prefixes)


def redirected(path: str) -> str:
    """If `path` is source code in another checkout, returns the same path in the test checkout."""
    real_path = os.path.realpath(path)
    containing = [checkout for checkout in OTHER_CHECKOUTS if is_within(real_path, checkout)]
    # The test checkout's own directory may be inside another checkout.
    is_in_test_slot = is_within(real_path, os.path.dirname(TEST_CHECKOUT))
    if not containing or is_in_test_slot or is_installed(real_path):
        return path
    innermost = max(containing, key=len)
    return TEST_CHECKOUT + real_path[len(innermost) :]


class Redirector:
    """Wraps the import hook of an editable install, and redirects the modules that the hook finds."""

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

    # The interpreter may have its own `sitecustomize`, which this file shadows. Import that one too.
    this_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


install()
