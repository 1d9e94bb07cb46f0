"""Times a goal's second verification beside the same command, run again in one directory."""

from __future__ import annotations

import json
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from lab import Lab, Table


@dataclass(frozen=True)
class Project:
    """How one kind of project is tested, and where its code is."""

    manifest: str
    command: str
    sources: str
    config: dict[str, list[str]]


PROJECTS = [
    Project("Cargo.toml", "cargo test", "src/*.rs", {}),
    Project("package.json", "node --test", "lib/*.js", {"setup": ["npm ci"], "setupInputs": ["package-lock.json"]}),
]


def verification(lab: Lab, turns: int) -> None:
    project = next((kind for kind in PROJECTS if (lab.main / kind.manifest).exists()), None)
    if project is None:
        raise SystemExit("this suite needs a repository with a Cargo.toml or a package.json")
    # The lab has a home of its own, but the toolchains and the registries' settings are the user's.
    homes = {"CARGO_HOME": ".cargo", "RUSTUP_HOME": ".rustup", "npm_config_userconfig": ".npmrc"}
    lab.env = {name: str(Path.home() / place) for name, place in homes.items()} | dict(os.environ) | lab.env
    (lab.main / ".agent").mkdir(exist_ok=True)
    (lab.main / ".agent/work-package.json").write_text(json.dumps(project.config))
    lab.wp("init --trust", run="")

    source = str(min(lab.main.glob(project.sources)).relative_to(lab.main))
    worktree = lab.create("g", [source], f"--verify {shlex.quote(project.command)}")[1]
    for line in project.config.get("setup", []):
        lab.run(["sh", "-c", line], lab.main)

    table = Table(f"Verification by `{project.command}`, after an edit to {source}")
    for turn in range(turns + 1):
        for checkout in (lab.main, worktree):
            with (checkout / source).open("a") as text:
                text.write(f"// edit {turn}\n")
        lab.wp("review", "g")
        which = "again" if turn else "first"
        os.sync()
        table.add(f"by hand, {which}", lab.run(["sh", "-c", project.command], lab.main)[0])
        os.sync()
        table.add(f"verify, {which}", lab.wp("verify", "g")[0])
    table.print({"verify, again": "by hand, again"})
