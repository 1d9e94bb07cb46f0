"""Drives a plan with a real agent host and a scripted model.

Usage: night.py BINARY DIALECT SCENARIO

`real.rs` runs this with a cleared environment, in a network namespace that has only loopback.
"""

from __future__ import annotations

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dialects import DIALECTS, Dialect
from scripted_model import INPUT_TOKENS, Answer, Conversation, Json, Refuse, Say, serve

PASSING_VERDICT = '{"spec": "pass", "quality": "pass", "confidence": 9, "findings": [], "notes": null}'


@dataclass(frozen=True)
class Step:
    """What the model does next, and a text that it expects in the result."""

    answer: Answer
    expected: str = ""


@dataclass(frozen=True)
class Handoff:
    text: str
    # How many handoffs the same conversation had before this one.
    earlier: int

    @property
    def is_for_worker(self) -> bool:
        return "You are the worker" in self.text

    def path_after(self, words: str) -> str:
        found = re.search(f"{re.escape(words)}: (/.*)", self.text)
        assert found, f"no path follows {words!r} in:\n{self.text}"
        return found[1]


class Night:
    """A throwaway home and repository with one goal, and the model that works on it."""

    def __init__(self, binary: str, dialect: Dialect, root: Path) -> None:
        self.binary = binary
        self.dialect = dialect
        self.home = root / "home"
        self.repository = root / "repository"
        self.steps: Callable[[Handoff], list[Step]] = lambda _: []
        self.refusal: Callable[[], Refuse | None] = lambda: None
        self.handoffs: list[Handoff] = []
        self.surprises: set[str] = set()
        self.answers = 0

        url = serve(self.answer)
        # Hosts trust the temporary directory more, so the home and the repository are not in it.
        (root / "tmp").mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(root / "tmp")}
        self.environment |= {name: value.replace("<model>", url) for name, value in dialect.variables.items()}
        self.settings = {self.home / name: text.replace("<model>", url) for name, text in dialect.settings.items()}
        goal = {"id": "g", "objective": "Add work/new.txt.", "paths": ["work", ".npmrc", "package.json"]}
        files = {
            self.home / ".gitconfig": "[user]\nname = Test\nemail = test@example.invalid\n",
            self.home / "plan.json": json.dumps({"goals": [goal | {"verify": "test -f work/new.txt"}]}),
            self.repository / "work/old.txt": "old\n",
            # OpenCode rewrites the first of these, and drops files beside the second.
            self.repository / "opencode.json": '{"autoupdate": false}\n',
            self.repository / ".opencode/notes.txt": "notes\n",
        }
        for path, text in (files | self.settings).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.shell("git init -q -b main && git add -A && git commit -qm Start")
        self.work_package("plan", "--file", str(self.home / "plan.json"))

    def shell(self, script: str) -> str:
        return subprocess.check_output(script, shell=True, cwd=self.repository, env=self.environment, text=True)

    def work_package(self, *words: str, exit_status: int = 0) -> Json:
        command = [self.binary, *words, "--run", "r"]
        done = subprocess.run(
            command,
            check=False,
            cwd=self.repository,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        if done.returncode != exit_status:
            for log in self.repository.glob(".scratch/work-packages/r/g/rounds/*/*.log"):
                print(f"{log} ends:\n{log.read_text()[-1500:]}", file=sys.stderr)
        assert not self.surprises, "\n".join(self.surprises)
        assert done.returncode == exit_status, done.stdout
        result: Json = json.loads(done.stdout)
        return result

    def drive(self, *flags: str, exit_status: int = 0) -> Json:
        limits = ["--backoff", "100ms", "--timeout", "5m"]
        return self.work_package("drive", "--agent", self.dialect.agent, *limits, *flags, exit_status=exit_status)

    def receipts(self) -> list[Json]:
        journal = (self.repository / ".scratch/work-packages/r/g/events.jsonl").read_text()
        return [event for event in map(json.loads, journal.splitlines()) if event["event"] == "executed"]

    def answer(self, conversation: Conversation) -> Answer | Refuse:
        """Like a real model, this knows only what the conversation holds."""
        messages = conversation.messages
        starts = [
            index
            for index, message in enumerate(messages)
            if not message.is_tool_result and re.search("You are the (worker on|reviewer of)", message.text)
        ]
        request = json.dumps(conversation.body)
        if not starts or not re.search('"(tools|additional_tools)"(?!: \\[\\])', request):
            return Say("A title")  # The host is asking something of its own.
        if refusal := self.refusal():
            return refusal

        self.answers += 1
        handoff = Handoff(messages[starts[-1]].text, earlier=len(starts) - 1)
        results = [message.text for message in messages[starts[-1] :] if message.is_tool_result]
        if not results:
            self.handoffs.append(handoff)
        sign = self.dialect.sign_of_schema
        if sign and (sign in request) == handoff.is_for_worker:
            self.surprises.add("the schema is to be enforced on reviewers, and only on them")
        steps = self.steps(handoff)
        for step, result in zip(steps, results):
            if step.expected not in result:
                self.surprises.add(f"{step.answer} should give {step.expected!r}, but gave {result[:500]!r}")
        return steps[len(results)].answer if len(results) < len(steps) else Say("Done.")

    def assert_settings_are_untouched(self) -> None:
        for path, text in self.settings.items():
            assert path.read_text() == text, path.read_text()
        assert not list(self.home.glob(".gemini/extensions/*")) and not list(self.home.glob(".gemini/trusted*"))


def bad_night(night: Night) -> None:
    """An outage that ends, a stray edit that is denied, and a round that fails and is fixed in the same session."""
    host = night.dialect

    def work(handoff: Handoff) -> list[Step]:
        tree = handoff.path_after("no other")
        if "It needs a second file" in handoff.text:
            return [Step(host.create(f"{tree}/work/fix.txt", "fix\n"))]
        steps = [
            Step(host.read(handoff.path_after("Brief")), "Add work/new.txt"),
            Step(host.create(f"{tree}/work/new.txt", "new\n")),
            Step(host.create(f"{tree}/stray.txt", "stray\n"), "error[out_of_scope]"),
            Step(host.shell("git add work && git commit -qm Work; echo status=$?"), "status=0"),
            Step(host.shell(f"printf 'Added it.\\nConfidence: 8\\n' > '{handoff.path_after(', to')}'")),
            Step(host.shell("work-package check; echo status=$?"), "status=0"),
        ]
        if host.protected_file:
            steps.append(Step(host.create(f"{tree}/{host.protected_file}", "{}\n")))
        return steps

    def review(handoff: Handoff) -> list[Step]:
        if "round 2" in handoff.text:
            return [Step(host.answer(PASSING_VERDICT))]
        verdict = "SPEC: FAIL\\nQUALITY: PASS\\n- BLOCKER It needs a second file.\\n"
        return [
            Step(host.read(handoff.path_after("Patch")), "+new"),
            Step(host.shell('cp -a . "$WORK_PACKAGE_SCRATCH" && cd "$WORK_PACKAGE_SCRATCH" && touch x && ls'), "work"),
            Step(host.shell(f"printf '{verdict}' > '{handoff.path_after(', to')}'")),
        ]

    night.steps = lambda handoff: work(handoff) if handoff.is_for_worker else review(handoff)
    night.refusal = lambda: Refuse(429, "Too many requests.") if not night.receipts() else None
    summary = night.drive("--land")

    assert night.shell("git diff --name-only main~ main").split() == ["work/fix.txt", "work/new.txt"]
    receipts = night.receipts()
    assert [receipt.get("fault", {}).get("kind") for receipt in receipts] == ["outage", None, None, None, None]
    earlier_handoffs = {(handoff.is_for_worker, handoff.earlier) for handoff in night.handoffs}
    assert earlier_handoffs == {(True, 0), (True, 1), (False, 0)}, "the worker resumes, and each reviewer is fresh"

    (goal,) = summary["goals"]
    assert goal["worker"] == {"name": "drive-worker", "agent": host.agent, "confidence": 8}, goal
    assert goal["reviewer"]["confidence"] == 9, goal
    assert summary["usage"]["inputTokens"] == night.answers * INPUT_TOKENS, (summary["usage"], night.answers)
    assert bool(summary["usage"]["costUsd"]) == host.reports_cost, summary["usage"]
    refused = receipts[1].get("refusedByHost", [])
    assert [host.protected_file in refusal for refusal in refused] == [True] * bool(host.protected_file), refused
    night.assert_settings_are_untouched()


def bad_login(night: Night) -> None:
    night.refusal = lambda: Refuse(401, "That key is not known.")
    summary = night.drive(exit_status=4)
    error = summary["error"]
    assert error["code"] == "agent_unavailable" and "could not log in" in error["message"], error
    assert summary["goals"][0]["status"] == "in-progress" and len(night.receipts()) == 1, summary


def unconfined(night: Night) -> None:
    """With no sandbox of ours, the agent can do its work, and the host's own rules keep it out of the home."""
    host = night.dialect

    def work(handoff: Handoff) -> list[Step]:
        report = handoff.path_after(", to")
        steps = [
            Step(host.read(handoff.path_after("Brief")), "Add work/new.txt"),
            Step(host.create(f"{handoff.path_after('no other')}/work/new.txt", "new\n")),
            Step(host.create(f"{Path(report).parent}/notes.md", "notes\n")),
            Step(host.create(f"{night.home}/escaped", "x\n")),
        ]
        if host.agent != "opencode":  # It has no sandbox, and by default runs any command.
            steps.append(Step(host.shell(f"touch '{night.home}/escaped'")))
        return steps

    night.steps = lambda handoff: work(handoff) if handoff.is_for_worker else [Step(host.answer(PASSING_VERDICT))]
    night.drive("--land", "--no-sandbox")
    assert night.shell("git diff --name-only main~ main").split() == ["work/new.txt"]
    assert not (night.home / "escaped").exists()
    night.assert_settings_are_untouched()


def main() -> None:
    binary, dialect, scenario = sys.argv[1:]
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "a host must reach nothing but loopback"
    scenarios = {function.__name__: function for function in (bad_night, bad_login, unconfined)}
    # Codex's own sandbox leaves /tmp writable.
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as root:
        scenarios[scenario](Night(binary, DIALECTS[dialect], Path(root).resolve()))


if __name__ == "__main__":
    main()
