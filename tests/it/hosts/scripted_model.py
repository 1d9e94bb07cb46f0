"""A model server on loopback that answers from a script. It speaks the APIs of Anthropic, OpenAI and Google."""

from __future__ import annotations

import json
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

# What every answer claims to have used.
INPUT_TOKENS = 1000
OUTPUT_TOKENS = 50


@dataclass(frozen=True)
class Message:
    """Something that the model is shown: a prompt, or the result of a tool."""

    is_tool_result: bool
    text: str


@dataclass(frozen=True)
class Conversation:
    messages: list[Message]
    body: Json


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class UseTool:
    name: str
    # OpenAI's free-form tools take a string.
    arguments: Json | str


@dataclass(frozen=True)
class Refuse:
    status: int
    message: str


Answer = Say | UseTool
Script = Callable[[Conversation], Answer | Refuse]


def text_in(content: object) -> str:
    """All the text in a part of a request, however it is nested."""
    if isinstance(content, dict):
        return text_in(content["text"] if "text" in content else list(content.values()))
    if isinstance(content, list):
        return "\n".join(text_in(part) for part in content)
    return content if isinstance(content, str) else ""


def new_id() -> str:
    return uuid.uuid4().hex


class Anthropic:
    @staticmethod
    def messages(body: Json) -> list[Message]:
        found = []
        for message in body["messages"]:
            if message["role"] != "assistant":
                content = message["content"]
                for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
                    is_result = block["type"] == "tool_result"
                    found.append(Message(is_result, text_in(block.get("content") if is_result else block)))
        return found

    @staticmethod
    def events(body: Json, answer: Answer) -> list[Json]:
        block: Json
        if isinstance(answer, Say):
            block = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": answer.text}
        else:
            block = {"type": "tool_use", "id": f"toolu_{new_id()}", "name": answer.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        message = {"id": f"msg_{new_id()}", "type": "message", "role": "assistant", "model": body["model"]}
        stop_reason = "end_turn" if isinstance(answer, Say) else "tool_use"
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
            {"type": "message_stop"},
        ]


class OpenAi:
    @staticmethod
    def messages(body: Json) -> list[Message]:
        found = []
        for item in body["input"]:
            if "output" in item:
                found.append(Message(True, text_in(item["output"])))
            elif item.get("role") == "user":
                found.append(Message(False, text_in(item["content"])))
        return found

    @staticmethod
    def events(body: Json, answer: Answer) -> list[Json]:
        item: Json = {"id": f"item_{new_id()}", "status": "completed"}
        if isinstance(answer, Say):
            content = [{"type": "output_text", "text": answer.text, "annotations": []}]
            item |= {"type": "message", "role": "assistant", "content": content}
        elif isinstance(answer.arguments, str):
            item |= {"type": "custom_tool_call", "call_id": new_id(), "name": answer.name, "input": answer.arguments}
        else:
            arguments = json.dumps(answer.arguments)
            item |= {"type": "function_call", "call_id": new_id(), "name": answer.name, "arguments": arguments}
        total = INPUT_TOKENS + OUTPUT_TOKENS
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": total}
        response = {"id": f"resp_{new_id()}", "object": "response", "model": body["model"]}
        return [
            {"type": "response.created", "response": {**response, "status": "in_progress", "output": []}},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {
                "type": "response.completed",
                "response": {**response, "status": "completed", "output": [item], "usage": usage},
            },
        ]


class Google:
    @staticmethod
    def messages(body: Json) -> list[Message]:
        parts = [part for turn in body["contents"] if turn.get("role") != "model" for part in turn["parts"]]
        return [Message("functionResponse" in part, text_in(part)) for part in parts]

    @staticmethod
    def events(body: Json, answer: Answer) -> list[Json]:
        part: Json
        if isinstance(answer, Say):
            part = {"text": answer.text}
        else:
            part = {"functionCall": {"name": answer.name, "args": answer.arguments}}
        total = INPUT_TOKENS + OUTPUT_TOKENS
        usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": total}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return [{"candidates": [candidate], "usageMetadata": usage}]


# Each API by the end of its path.
APIS: dict[str, type[Anthropic | OpenAi | Google]] = {
    "/messages": Anthropic,
    "/responses": OpenAi,
    ":streamGenerateContent": Google,
}


def serve(script: Script) -> str:
    """Serves `script` until the process ends, and returns the server's address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.partition("?")[0]
            api = next((api for ending, api in APIS.items() if path.endswith(ending)), None)
            if api is None:
                return self.send_error(404)
            body = json.loads(data)
            answer = script(Conversation(api.messages(body), body))
            if isinstance(answer, Refuse):
                kind = "rate_limit_error" if answer.status == 429 else "authentication_error"
                error = {"type": kind, "code": answer.status, "message": answer.message}
                return self.reply(answer.status, "application/json", json.dumps({"type": "error", "error": error}))
            frames = [
                (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
                for event in api.events(body, answer)
            ]
            return self.reply(200, "text/event-stream", "".join(frames))

        def reply(self, status: int, content_type: str, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(text.encode())))
            # Without these, a host spends minutes on its own retries.
            self.send_header("Retry-After", "0")
            self.send_header("Retry-After-Ms", "10")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, format: str, *args: object) -> None:
            """Logs nothing."""

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
