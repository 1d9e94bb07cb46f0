"""What one goal costs in a small run and in a large one, when `drive` takes each from start to landing."""

from __future__ import annotations

import json
import resource
import shutil

from lab import Lab

SIZES = (50, 2000)
WORKER = 'echo done > "out/${WORK_PACKAGE_GOAL%-*}/$WORK_PACKAGE_GOAL"'
REVIEWER = """printf 'SPEC: PASS\\nQUALITY: PASS\\n' > "$WORK_PACKAGE_VERDICT" """


def scale(lab: Lab, _turns: int) -> None:
    print("\nThe cost of one goal\n")
    print("| Goals | CPU, ms | loose objects | commits off the target | KB in .git |\n|--:|--:|--:|--:|--:|")
    # Both runs start from the same tree, so that only the number of goals differs.
    for path in map(lab.main.joinpath, files_of_goals(max(SIZES)).values()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{path.name} is to do\n")
    lab.git("add out", "commit -qm files", "gc -q")
    pristine = shutil.copytree(lab.main, lab.root / "pristine", symlinks=True)
    for size in SIZES:
        before = [children_cpu_ms(), *footprint(lab)]
        drive(lab, size)
        after = [children_cpu_ms(), *footprint(lab)]
        costs = " | ".join(f"{(new - old) / size:.2f}" for old, new in zip(before, after))
        print(f"| {size:,} | {costs} |", flush=True)
        shutil.rmtree(lab.main)
        shutil.rmtree(lab.root / "repo.worktrees")
        shutil.copytree(pristine, lab.main, symlinks=True)


def files_of_goals(size: int) -> dict[str, str]:
    """The one file that each goal edits. The files are spread over fifty directories."""
    return {f"d{number % 50}-{number}": f"out/d{number % 50}/d{number % 50}-{number}" for number in range(size)}


def drive(lab: Lab, size: int) -> None:
    goals = [{"id": goal, "objective": "Write", "paths": [file]} for goal, file in files_of_goals(size).items()]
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
