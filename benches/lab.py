"""A throwaway clone in which commands are timed."""

from __future__ import annotations

import json
import os
import random
import resource
import shlex
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Sample:
    """One timed run. `megabytes` is the peak of its largest process, or 0 if that was too small to see."""

    seconds: float
    megabytes: float

    def __add__(self, other: Sample) -> Sample:
        return Sample(self.seconds + other.seconds, max(self.megabytes, other.megabytes))


class Table:
    """Samples by the name of what was timed. Turn N of one name pairs with turn N of another."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.samples: dict[str, list[Sample]] = defaultdict(list)

    def add(self, name: str, sample: Sample) -> None:
        self.samples[name].append(sample)

    def print(self, against: dict[str, str] | None = None) -> None:
        print(f"\n{self.title}\n\n| | ms | peak MB | against | times faster |\n|---|--:|--:|---|--:|")
        for name, samples in self.samples.items():
            milliseconds = statistics.median(sample.seconds for sample in samples) * 1000
            peak = round(max(sample.megabytes for sample in samples)) or ""
            other = (against or {}).get(name, "")
            ratios = [theirs.seconds / ours.seconds for ours, theirs in zip(samples, self.samples.get(other, []))]
            ratio = f"{statistics.median(ratios):.2f}" if ratios else ""
            print(f"| {name} | {milliseconds:.1f} | {peak} | {other} | {ratio} |", flush=True)


class Lab:
    """A clone of `source`, or with none a repository of forty files, and a home of its own."""

    def __init__(self, binary: Path, root: Path, source: Path | None) -> None:
        self.binary, self.root, self.main = binary, root, root / "repo"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root), "LC_ALL": "C.UTF-8"}
        (root / ".gitconfig").write_text("[user]\nname=Bench\nemail=bench@example.invalid\n[gc]\nauto=0\n")
        self.brief = root / "brief.md"
        self.brief.write_text("# A goal\n\nEdit the files.\n")
        if source:
            self.run(["git", "clone", "-q", str(source), str(self.main)], root)
        else:
            for number in range(40):
                file = self.main / f"d{number % 4}/f{number}.txt"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(f"line {number}\n" * 100)
            self.git("init -q", "add -A", "commit -qm base")
        self.git("checkout -qB bench")
        with subprocess.Popen(["git", "ls-files", "-s"], cwd=self.main, stdout=subprocess.PIPE, text=True) as listing:
            files = (entry.rstrip("\n").split("\t")[1] for entry in listing.stdout or [] if entry.startswith("100644"))
            self.files = [file for file in files if "/." not in f"/{file}" and not file.startswith('"')]
        self.random = random.Random(1)
        time.sleep(1)
        self.git("status")

    def run(self, argv: list[str], cwd: Path, stdin: str = "") -> tuple[Sample, str]:
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            given.write(stdin.encode())
            given.seek(0)
            started = time.perf_counter()
            child = subprocess.Popen(argv, cwd=cwd, env=self.env, stdin=given, stdout=out, stderr=err)
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - started
            # A child's peak starts from this process's, so a smaller one cannot be seen.
            is_seen = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            sample = Sample(seconds, usage.ru_maxrss / 1024 * is_seen)
            child.returncode = status
            out.seek(0)
            err.seek(0)
            if status:
                raise SystemExit(f"{shlex.join(argv)} failed: {err.read().decode(errors='replace')}")
            # A large output would stay in this process, and count in each later child's peak.
            wanted = os.fstat(out.fileno()).st_size < 16 << 20
            return sample, out.read().decode(errors="surrogateescape") if wanted else ""

    def git(self, *lines: str, cwd: Path | None = None) -> Sample:
        samples = [self.run(["git", *shlex.split(line)], cwd or self.main)[0] for line in lines]
        return sum(samples[1:], samples[0])

    def wp(self, line: str, goal: str = "", run: str = "r") -> tuple[Sample, Json]:
        who = ["--run", run] * bool(run) + ["--goal", goal] * bool(goal)
        sample, output = self.run([str(self.binary), *shlex.split(line), *who], self.main)
        return sample, json.loads(output) if output.startswith("{") else {}

    def create(self, goal: str, scope: list[str], flags: str = "", run: str = "r") -> tuple[Sample, Path]:
        paths = self.root / "scope.json"
        paths.write_text(json.dumps(scope))
        sample, made = self.wp(f"create --brief {self.brief} --paths-file {paths} {flags}", goal, run)
        return sample, Path(made["worktreePath"] or self.main)

    def choose(self) -> list[str]:
        """Ten tracked files from all over the tree, and the name of a new one."""
        chosen = self.random.sample(self.files, min(10, len(self.files)))
        return [*chosen, str(Path(chosen[0]).with_name(f"added-{self.random.randrange(10**9)}.txt"))]

    def edit(self, worktree: Path, files: list[str]) -> None:
        """Edits as a worker does, who ends with `git status`."""
        for file in files:
            with (worktree / file).open("a") as text:
                text.write(f"edit {self.random.random()}\n")
        self.git("status", cwd=worktree)
