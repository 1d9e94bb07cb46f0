"""What one goal costs in a small run and in a large one, when `drive` takes each from start to landing."""

from __future__ import annotations

import json
import resource
import shutil

from lab import Lab

WORKER = 'mkdir -p "out/${WORK_PACKAGE_GOAL%-*}" && echo done > "out/${WORK_PACKAGE_GOAL%-*}/$WORK_PACKAGE_GOAL"'
REVIEWER = """printf 'SPEC: PASS\\nQUALITY: PASS\\n' > "$WORK_PACKAGE_VERDICT" """


def scale(lab: Lab, _turns: int) -> None:
    print("\nThe cost of one goal\n")
    print("| Goals | CPU, ms | loose objects | commits off the target | KB in .git |\n|--:|--:|--:|--:|--:|")
    pristine = shutil.copytree(lab.main, lab.root / "pristine", symlinks=True)
    for size in (50, 2000):
        before = [children_cpu_ms(), *footprint(lab)]
        drive(lab, size)
        after = [children_cpu_ms(), *footprint(lab)]
        costs = " | ".join(f"{(new - old) / size:.2f}" for old, new in zip(before, after))
        print(f"| {size:,} | {costs} |", flush=True)
        shutil.rmtree(lab.main)
        shutil.rmtree(lab.root / "repo.worktrees")
        shutil.copytree(pristine, lab.main, symlinks=True)


def drive(lab: Lab, size: int) -> None:
    """Each goal adds one file, and the files are spread over fifty directories."""
    names = [f"d{number % 50}-{number}" for number in range(size)]
    goals = [{"id": name, "objective": "Write", "paths": [f"out/{name.split('-')[0]}/{name}"]} for name in names]
    plan = lab.root / "plan.json"
    plan.write_text(json.dumps({"goals": goals}))
    lab.wp(f"plan --file {plan}")
    agents = ["--worker", WORKER, "--reviewer", REVIEWER]
    lab.run([str(lab.binary), "drive", "--run", "r", *agents, "--jobs", "2", "--land", "--no-sandbox"], lab.main)


def children_cpu_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1000


def footprint(lab: Lab) -> list[float]:
    """Loose objects, commits that `git log --all` shows beside the target's, and the size of git's directory."""
    commands = (["git", "count-objects"], ["git", "rev-list", "--count", "--all", "^bench"], ["du", "-sk", ".git"])
    return [float(lab.run(command, lab.main)[1].split()[0]) for command in commands]
