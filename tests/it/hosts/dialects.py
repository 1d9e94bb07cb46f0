"""How each host is pointed at the scripted model, and how that model has to ask for the host's tools."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass

from scripted_model import Answer, Say, UseTool

KEY = "made-up-key"


@dataclass(frozen=True)
class Dialect:
    agent: str
    # In both of these, <model> stands for the model's address. The settings are files in the home directory.
    variables: dict[str, str]
    settings: dict[str, str]
    read: Callable[[str], UseTool]
    create: Callable[[str, str], UseTool]
    shell: Callable[[str], UseTool]
    # How a reviewer hands in JSON as its final answer.
    answer: Callable[[str], Answer] = Say
    # A file in scope that the host refuses to write.
    protected_file: str | None = None
    # A text that a reviewer's request has if the host enforces our schema.
    sign_of_schema: str | None = None
    reports_cost: bool = False


def patch_to_add(path: str, text: str) -> str:
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    return f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"


def codex_tool(name: str, argument: object) -> UseTool:
    """Codex offers one tool, whose JavaScript calls the others."""
    return UseTool("exec", f"text(await tools.{name}({json.dumps(argument)}))")


CODEX_SETTINGS = """\
model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "<model>/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

# Codex would wait ten seconds for its list of plugins.
[features]
plugins = false
"""

GEMINI_SETTINGS = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "general": {"maxAttempts": 1}}

OPENCODE_SETTINGS = {
    "$schema": "https://opencode.ai/config.json",
    "model": "anthropic/claude-sonnet-4-6",
    "provider": {"anthropic": {"options": {"baseURL": "<model>/v1"}}},
}

COPILOT_VARIABLES = {"COPILOT_OFFLINE": "true", "COPILOT_PROVIDER_API_KEY": KEY}

DIALECTS = {
    "claude": Dialect(
        agent="claude",
        variables={"ANTHROPIC_BASE_URL": "<model>", "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_MAX_RETRIES": "1"},
        settings={".claude/settings.json": "{}"},
        read=lambda path: UseTool("Read", {"file_path": path}),
        create=lambda path, text: UseTool("Write", {"file_path": path, "content": text}),
        shell=lambda command: UseTool("Bash", {"command": command}),
        answer=lambda verdict: UseTool("StructuredOutput", json.loads(verdict)),
        protected_file=".npmrc",
        sign_of_schema='"name": "StructuredOutput"',
        reports_cost=True,
    ),
    "codex": Dialect(
        agent="codex",
        variables={"SCRIPTED_KEY": KEY},
        settings={".codex/config.toml": CODEX_SETTINGS},
        read=lambda path: codex_tool("exec_command", {"cmd": f"cat '{path}'"}),
        create=lambda path, text: codex_tool("apply_patch", patch_to_add(path, text)),
        shell=lambda command: codex_tool("exec_command", {"cmd": command}),
        sign_of_schema='"type": "json_schema"',
    ),
    "gemini": Dialect(
        agent="gemini",
        variables={"GOOGLE_GEMINI_BASE_URL": "<model>", "GEMINI_API_KEY": KEY, "GEMINI_MODEL": "gemini-3.1-pro-preview"},
        settings={".gemini/settings.json": json.dumps(GEMINI_SETTINGS)},
        read=lambda path: UseTool("read_file", {"file_path": path}),
        create=lambda path, text: UseTool("write_file", {"file_path": path, "content": text}),
        shell=lambda command: UseTool("run_shell_command", {"command": command}),
        protected_file="package.json",
    ),
    "opencode": Dialect(
        agent="opencode",
        # OpenCode runs npm before it loads a plugin, and that has to fail at once.
        variables={"ANTHROPIC_API_KEY": KEY, "npm_config_offline": "true"},
        settings={".config/opencode/opencode.json": json.dumps(OPENCODE_SETTINGS)},
        read=lambda path: UseTool("read", {"filePath": path}),
        create=lambda path, text: UseTool("write", {"filePath": path, "content": text}),
        shell=lambda command: UseTool("bash", {"command": command}),
        reports_cost=True,
    ),
    "copilot": Dialect(
        agent="copilot",
        variables=COPILOT_VARIABLES
        | {
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": "<model>",
            "COPILOT_MODEL": "claude-sonnet-4.5",
        },
        settings={},
        read=lambda path: UseTool("view", {"path": path}),
        create=lambda path, text: UseTool("create", {"path": path, "file_text": text}),
        shell=lambda command: UseTool("bash", {"command": command, "description": "Runs a command."}),
    ),
    "copilot-with-gpt": Dialect(
        agent="copilot",
        variables=COPILOT_VARIABLES
        | {
            "COPILOT_PROVIDER_WIRE_API": "responses",
            "COPILOT_PROVIDER_BASE_URL": "<model>/v1",
            "COPILOT_MODEL": "gpt-5.4",
        },
        settings={},
        read=lambda path: UseTool("view", {"path": path}),
        create=lambda path, text: UseTool("apply_patch", patch_to_add(path, text)),
        shell=lambda command: UseTool("bash", {"command": command, "description": "Runs a command."}),
    ),
}
