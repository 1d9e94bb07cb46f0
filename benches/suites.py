"""What is timed. Each suite takes a fresh lab and a number of turns."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from lab import Lab, Sample, Table
from scale import scale
from verification import verification

PASS = "SPEC: PASS\nQUALITY: PASS\n"
CONFINEMENT = [] if shutil.which("bwrap") else ["--no-sandbox"]
FREEZE = ("add -A", "diff --cached --binary")


def review(lab: Lab, turns: int) -> None:
    table, plain = Table("Review: ten files edited and one added"), lab.root / "plain"
    lab.git(f"worktree add -q --detach {plain}")
    time.sleep(1)
    for turn in range(turns * 3):
        goal, files = f"g{turn}", lab.choose()
        worktree = lab.create(goal, files)[1]
        lab.edit(plain, files)
        os.sync()
        table.add("git add, diff", lab.git(*FREEZE, cwd=plain))
        for name in ("review", "review, second round"):
            lab.edit(worktree, files)
            os.sync()
            table.add(name, lab.wp("review", goal)[0])
        lab.wp("record --status cancelled", goal)
        lab.wp("clean --force", goal)
        # Git reads again any file that is from the same second as its index.
        lab.git("reset -q --hard", cwd=plain)
        time.sleep(1)
    table.print(dict.fromkeys(["review", "review, second round"], "git add, diff"))


def finish(lab: Lab, goal: str, table: Table) -> Sample:
    """Takes edited work to a landed commit."""
    frozen, said = lab.wp("review", goal)
    Path(said["verdictPath"]).write_text(PASS)
    recorded = lab.wp("record --status verified --verification ok", goal)[0]
    landed = lab.wp("land", goal)[0]
    for name, sample in [("review", frozen), ("record", recorded), ("land", landed)]:
        table.add(name, sample)
    return frozen + recorded + landed


def worktrees(lab: Lab, turns: int) -> None:
    table, plain, reused = Table("Worktrees"), lab.root / "plain", lab.root / "reused"
    worktrunk = shutil.which("wt")
    lab.git(f"worktree add -q --detach {reused}")

    def synced(name: str, timed: Callable[[], Sample]) -> Sample:
        os.sync()
        table.add(name, sample := timed())
        return sample

    for turn in range(turns):
        cold, warm, files = f"cold{turn}", f"warm{turn}", lab.choose()
        whole = synced("git worktree add", lambda: lab.git(f"worktree add -q -b plain{turn} {plain}"))
        table.add("first git status after git", lab.git("status", cwd=plain))
        lab.edit(plain, files)
        whole += lab.git(*FREEZE, "commit -qm work", cwd=plain)
        table.add("git cycle", whole + synced("git worktree remove", lambda: lab.git(f"worktree remove {plain}")))

        lab.wp("pool drain", run="")
        synced("create, cold", lambda: lab.create(cold, files)[0])
        worktree = lab.root / "repo.worktrees/r" / cold
        table.add("first git status after create", lab.git("status", cwd=worktree))
        lab.edit(worktree, files)
        finish(lab, cold, Table(""))
        lab.wp("clean", cold)

        files = lab.choose()
        whole = synced("create, from a spare", lambda: lab.create(warm, files)[0])
        lab.edit(worktree.with_name(warm), files)
        os.sync()
        whole += finish(lab, warm, table)
        table.add("cycle with a spare", whole + synced("clean", lambda: lab.wp("clean", warm)[0]))

        synced("reset and clean", lambda: lab.git("reset -q --hard bench", "clean -qfdx", cwd=reused))
        if worktrunk:
            synced("worktrunk", lambda: lab.run([worktrunk, "switch", "--create", f"wt{turn}", "--no-cd"], lab.main)[0])
            lab.git(f"worktree remove {lab.main}.wt{turn}")
    creations = ["create, cold", "create, from a spare", "reset and clean", "worktrunk"]
    table.print(
        dict.fromkeys(creations, "git worktree add")
        | {"clean": "git worktree remove", "cycle with a spare": "git cycle"}
        | {"first git status after create": "first git status after git"}
    )


def commands(lab: Lab, turns: int) -> None:
    table = Table("Every command, with a spare at hand")
    lab.wp("pool fill 2", run="")
    for turn in range(turns):
        goal, files = f"g{turn}", lab.choose()

        def timed(*lines: str) -> None:
            for line in lines:
                table.add(line.split(" --reason")[0], lab.wp(line, goal)[0])

        def move_target() -> None:
            (lab.main / f"moved{turn}").open("a").write("moved\n")
            lab.git(f"add moved{turn}", "commit -qm moved")

        table.add("create --no-start", lab.create(goal, files, "--no-start --verify true")[0])
        timed("next", "start")
        lab.edit(lab.root / "repo.worktrees/r" / goal, files)
        timed("check", "scope --add more --reason why", "heartbeat", "comment hello", "transfer --to other", "handoff")
        table.add("exec", lab.run([str(lab.binary), "exec", "--run", "r", "--goal", goal, *CONFINEMENT, "--", "true"], lab.main)[0])
        move_target()
        timed("rebase", "review", "diff", "verdict --spec pass --quality fail", "decide --accept --reason why")
        timed("verify", "verify --clean", "record --status verified", "status", "log --check")
        table.add("page", lab.wp("page")[0])
        move_target()
        table.add("land, merged and verified", lab.wp("land", goal)[0])
        timed("clean")
        table.add("contract", lab.wp(f"contract --name shop --revision {turn}")[0])
        table.add("uat", lab.wp(f"uat --defer item{turn}")[0])
        for line in ("doctor", "pool", "init"):
            table.add(line, lab.wp(line, run="")[0])
    table.add("pool drain, of two", lab.wp("pool drain", run="")[0])
    table.add("pool fill, of one", lab.wp("pool fill 1", run="")[0])
    table.print()


def extremes(lab: Lab, turns: int) -> None:
    def many(worktree: Path) -> None:
        for number in range(5000):
            file = worktree / f"big/{number % 50}/f{number}.txt"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("".join(f"{lab.random.random()}\n" for _ in range(50)))

    def huge(worktree: Path) -> None:
        (worktree / "big").mkdir(exist_ok=True)
        with (worktree / "big/data.bin").open("wb") as file:
            for _ in range(200):
                file.write(lab.random.randbytes(1 << 20))

    def ignored(worktree: Path) -> None:
        (worktree / "big").mkdir(exist_ok=True)
        (worktree / "big/one.txt").write_text(f"{lab.random.random()}\n")
        for number in range(200_000):
            if number % 100 == 0:
                (folder := worktree / f"build/{number}").mkdir(parents=True)
            (folder / f"{number}.o").touch()

    (lab.main / ".git/info/exclude").write_text("/build/\n/.agent/\n")
    (lab.main / ".agent").mkdir(exist_ok=True)
    (lab.main / ".agent/work-package.json").write_text(json.dumps({"fileLimit": 1 << 30}))
    plain = lab.root / "plain"
    for title, fill in [("A patch of 5,000 files", many), ("One file of 200 MB", huge), ("200,000 ignored files", ignored)]:
        table = Table(title)
        for turn in range(min(turns, 3)):
            goal = f"{fill.__name__}{turn}"
            lab.git(f"worktree add -q --detach {plain}")
            fill(plain)
            os.sync()
            table.add("git add, diff", lab.git(*FREEZE, cwd=plain))
            table.add("git worktree remove", lab.git(f"worktree remove --force {plain}"))
            fill(lab.create(goal, ["big"])[1])
            os.sync()
            table.add("check", lab.wp("check", goal)[0])
            finish(lab, goal, table)
            table.add("diff", lab.wp("diff", goal)[0])
            table.add("page", lab.wp("page", goal)[0])
            table.add("clean", lab.wp("clean", goal)[0])
            lab.git("rm -rq big", "commit -qm away")
        table.print({"review": "git add, diff", "clean": "git worktree remove"})


def plans(lab: Lab, turns: int) -> None:
    for size in (10, 100, 1000, 10_000):
        table, plan = Table(f"A run of {size:,} goals"), lab.root / "plan.json"
        goals = [
            {"id": f"g{n}", "objective": f"Goal {n}", "paths": [f"p{size}/{n // 2}"], "after": [f"g{n // 3}"] * (n > 8)}
            for n in range(size)
        ]
        plan.write_text(json.dumps({"goals": goals}))
        run = f"of{size}"
        os.sync()
        table.add("plan", lab.wp(f"plan --file {plan}", run=run)[0])
        for turn in range(min(turns, 5)):
            goal = f"g{turn * 2}"
            for line in ("next", "status"):
                table.add(line, lab.wp(line, run=run)[0])
            started, said = lab.wp("start", goal, run)
            table.add("start --goal", started)
            (file := Path(said["worktreePath"], f"p{size}/{turn}")).parent.mkdir(exist_ok=True)
            file.write_text("work\n")
            steps = ["review", "status", "comment hello", "verdict --spec pass --quality pass"]
            for line in [*steps, "record --status verified --verification ok", "land", "clean"]:
                table.add(f"{line.split()[0]} --goal", lab.wp(line, goal, run)[0])
        table.print()


def inputs(lab: Lab, turns: int) -> None:
    for scale in (1, 10, 100):
        table = Table(f"A brief of {40 * scale:,} KB, a scope of {500 * scale:,} entries, a verdict of {10 * scale:,} KB")
        for turn in range(turns):
            goal = f"g{scale}-{turn}"
            lab.brief.write_text("# A goal\n" + "- Keep `this` in mind, and [that](x.md)\n" * 1000 * scale)
            created, worktree = lab.create(goal, [goal, *(f"{goal}-{n // 50}/f{n}" for n in range(500 * scale - 1))])
            table.add("create", created)
            (worktree / goal).write_text("work\n")
            frozen, said = lab.wp("review", goal)
            table.add("review", frozen)
            findings = "".join(f"- MINOR {goal}:1 Finding {n:06} could be put better\n" for n in range(180 * scale))
            Path(said["verdictPath"]).write_text(f"{PASS}\n## Findings\n{findings}")
            for line in ("verdict", "status", "page", "record --status cancelled"):
                table.add(line.split()[0], lab.wp(line, goal)[0])
            lab.wp("clean --force", goal)
            lab.wp("doctor --remove-run r --force", run="")
        table.print()


def agents(lab: Lab, turns: int) -> None:
    table, files = Table("Agents"), lab.choose()
    worktree = lab.create("g", files)[1]
    lab.edit(worktree, files)
    payload = {"cwd": str(worktree), "tool_name": "Edit", "tool_input": {"file_path": str(worktree / files[0])}}
    pipe = subprocess.PIPE
    with subprocess.Popen([lab.binary, "mcp"], cwd=lab.main, env=lab.env, stdin=pipe, stdout=pipe, text=True) as server:

        def ask(method: str, **params: object) -> Sample:
            assert server.stdin and server.stdout
            started = time.perf_counter()
            print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin, flush=True)
            answer = json.loads(server.stdout.readline())
            assert not answer["result"].get("isError"), answer
            return Sample(time.perf_counter() - started, 0)

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "bench", "version": "1"})
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=server.stdin, flush=True)
        for _ in range(turns * 10):
            table.add("git rev-parse HEAD", lab.git("rev-parse HEAD", cwd=worktree))
            table.add("hook", lab.run([str(lab.binary), "hook"], worktree, json.dumps(payload))[0])
            for tool in ("status", "check"):
                table.add(tool, lab.wp(tool, "g")[0])
                table.add(f"{tool} over MCP", ask("tools/call", name=tool, arguments={"run": "r", "goal": "g"}))
    lab.wp("clean --force", "g")

    count, worker = 8, 'echo done > "$WORK_PACKAGE_RUN-$WORK_PACKAGE_GOAL.txt"'
    reviewer = f"printf '{PASS}' > \"$WORK_PACKAGE_VERDICT\""
    for turn in range(min(turns, 3)):
        run, plan = f"d{turn}", lab.root / "plan.json"
        goals = [{"id": f"g{n}", "objective": "Write", "paths": [f"{run}-g{n}.txt"], "verify": "true"} for n in range(count)]
        plan.write_text(json.dumps({"goals": goals}))
        lab.wp(f"plan --file {plan}", run=run)
        drive = ["drive", "--run", run, "--worker", worker, "--reviewer", reviewer, "--jobs", "1", "--land"]
        whole = lab.run([str(lab.binary), *drive, *CONFINEMENT], lab.main)[0]
        table.add("drive, a goal", Sample(whole.seconds / count, whole.megabytes))
    table.print({"hook": "git rev-parse HEAD", "status over MCP": "status", "check over MCP": "check"})


SUITES: dict[str, Callable[[Lab, int], None]] = {
    suite.__name__: suite
    for suite in (review, worktrees, verification, commands, extremes, plans, scale, inputs, agents)
}
