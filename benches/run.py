#!/usr/bin/env python3
"""Times the release binary beside plain git, in turns, and prints median ratios and peak memory."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True

from lab import Lab  # noqa: E402
from suites import SUITES  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", nargs="?", type=Path, help="it is cloned and left alone [default: a tiny one]")
    parser.add_argument("--suite", action="append", choices=SUITES, help="[default: review and worktrees]")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--binary", type=Path, help="[default: build the release binary]")
    args = parser.parse_args()
    project = Path(__file__).resolve().parent.parent
    if not args.binary:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=project, check=True)
    binary = (args.binary or project / "target/release/work-package").resolve()
    source = args.repository.resolve() if args.repository else None
    for name in args.suite or ["review", "worktrees"]:
        # Beside the repository, so that the file system measured is its own.
        with tempfile.TemporaryDirectory(prefix="bench-", dir=source.parent if source else None) as root:
            SUITES[name](Lab(binary, Path(root).resolve(), source), args.turns)


if __name__ == "__main__":
    main()
