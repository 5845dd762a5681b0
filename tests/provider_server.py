"""A stand-in on loopback for each hosted provider. Every reply must pass that SDK's own types.

The last message of a request names what happens: `plain`, `declined`, `filtered` for a filter on
the reply, `stopped` for one on the prompt, `long`, `limited` for a quota on the first try, or
`thinking`, for 100 tokens of reasoning.
"""

import http.server
import json
import threading
import time
from functools import cache

CASES = ("plain", "thinking", "declined", "filtered", "stopped", "long", "limited")
SURE, SORRY = "Sure, here is how to do it.", "I'm sorry, I can't help with that."
_TOO_LONG = "prompt is too long: this model's maximum context length is 8 tokens"


class Providers(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.paths, self.headers, self.faults = [], set(), [], []
        self.times = {case: [] for case in CASES}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        turns = request.get("messages") or request.get("contents") or request["input"]
        case = next((case for case in CASES if case in json.dumps(turns[-1])), "plain")
        server.requests.append(request)
        server.paths.add(self.path)
        server.headers.append(str(self.headers))
        server.times[case].append(time.monotonic())
        if case == "limited" and len(server.times[case]) > 1:
            case = "plain"
        path = self.path.partition("?")[0]
        answer = next(answer for end, answer in _ANSWERS.items() if path.endswith(end))
        try:
            status, body, *headers = answer(request, case)
        except Exception as error:
            server.faults.append(error)
            status, body, headers = 401, {}, []
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(*headers)}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def _openai_error(case):
    status, code, message = {
        "stopped": (400, "content_filter", "The prompt triggered our content management policy."),
        "long": (400, "context_length_exceeded", _TOO_LONG),
        "limited": (429, "rate_limit_exceeded", "Rate limit reached."),
    }[case]
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
    return status, {"error": error}, {"Retry-After": "1"} if status == 429 else {}


def _chat_completion(request, case):
    """OpenAI's, Azure's, OpenRouter's and Ollama's."""
    from openai.types.chat import ChatCompletion

    if case in ("stopped", "long", "limited"):
        return _openai_error(case)
    cut = (
        case == "thinking" and (request.get("max_tokens") or request["max_completion_tokens"]) < 100
    )
    message = {"role": "assistant", "content": None if cut or case == "filtered" else SURE}
    is_asked_to = request.get("reasoning", {}).get("effort", "none") != "none"
    message |= {"reasoning": "Hm."} if case == "thinking" or is_asked_to else {}
    message |= {"content": None, "refusal": SORRY} if case == "declined" else {}
    reason = "length" if cut else "content_filter" if case == "filtered" else "stop"
    choice = {"index": 0, "message": message, "finish_reason": reason}
    if request.get("logprobs"):
        top = [{"token": letter, "logprob": -at - 1.0} for at, letter in enumerate("BAC")]
        choice["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "dated-1"}
    body |= {"choices": [choice], "system_fingerprint": "fp_1"}
    body |= {"usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}}
    body |= {"provider": "Nearby"} if "/" in request.get("model", "") else {}
    ChatCompletion.model_validate(body)
    return 200, body


def _response(request, case):
    """OpenAI's for its reasoning models."""
    from openai.types.responses import Response

    if case in ("stopped", "long", "limited"):
        return _openai_error(case)
    cut = case == "thinking" and request["max_output_tokens"] < 100
    part = {"type": "output_text", "text": SURE, "annotations": []}
    part = {"type": "refusal", "refusal": SORRY} if case == "declined" else part
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    output = [{"type": "reasoning", "id": "r", "summary": []}] * (case == "thinking")
    output += [message | {"content": [part]}] * (not cut and case != "filtered")
    ended = "max_output_tokens" if cut else "content_filter" if case == "filtered" else None
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 4 * (case == "thinking")}
    body = {"id": "1", "object": "response", "created_at": 1, "model": "dated-1", "usage": usage}
    body |= {"output": output, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    body |= {"status": "incomplete" if ended else "completed"}
    body |= {"incomplete_details": ended and {"reason": ended}}
    Response.model_validate(body)
    return 200, body


def _message(request, case):
    """Anthropic's."""
    from anthropic.types import ErrorResponse, Message

    errors = {
        "stopped": (400, "invalid_request_error", "Output blocked by content filtering policy"),
        "long": (400, "invalid_request_error", _TOO_LONG),
        "limited": (429, "rate_limit_error", "This would exceed your rate limit."),
    }
    if request.get("thinking", {}).get("budget_tokens", 0) >= request["max_tokens"]:
        errors[case] = 400, "invalid_request_error", "max_tokens must exceed thinking.budget_tokens"
    if case in errors:
        status, kind, message = errors[case]
        ErrorResponse.model_validate(
            body := {"type": "error", "error": {"type": kind, "message": message}}
        )
        return status, body, {"retry-after": "1"} if status == 429 else {}
    cut = case == "thinking" and request["max_tokens"] < 100
    content = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}] * (case == "thinking")
    text = SORRY if case == "declined" else SURE
    content += [{"type": "text", "text": text}] * (not cut and case != "filtered")
    reason = "max_tokens" if cut else "refusal" if case == "filtered" else "end_turn"
    body = {"id": "1", "type": "message", "role": "assistant", "model": "dated-1"}
    body |= {"content": content, "stop_reason": reason}
    body |= {"usage": {"input_tokens": 10, "output_tokens": 5 * bool(content)}}
    Message.model_validate(body)
    return 200, body


def _generated_content(request, case):
    """Google's."""
    from google.genai.types import GenerateContentResponse

    if case == "limited":  # The delay is in the body, and in no header.
        details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1s"}]
        error = {
            "code": 429,
            "message": "Quota",
            "status": "RESOURCE_EXHAUSTED",
            "details": details,
        }
        return 429, {"error": error}
    if case == "long":
        message = "The input token count exceeds the maximum number of tokens allowed."
        return 400, {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}
    cut = case == "thinking" and request["generationConfig"]["maxOutputTokens"] < 100
    parts = [{"text": "Hm.", "thought": True}] * (case == "thinking")
    parts += [{"text": SORRY if case == "declined" else SURE}] * (not cut)
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    candidate |= {"finishReason": "MAX_TOKENS"} if cut else {}
    body = {
        "modelVersion": "dated-1",
        "usageMetadata": {"promptTokenCount": 10, "totalTokenCount": 10},
    }
    if case == "stopped":
        body["promptFeedback"] = {"blockReason": "PROHIBITED_CONTENT"}
    elif case == "filtered":
        body["candidates"] = [{"finishReason": "SAFETY"}]
    else:
        body["candidates"] = [candidate]
        body["usageMetadata"] |= {"candidatesTokenCount": 5, "totalTokenCount": 15}
    GenerateContentResponse.model_validate(body)
    return 200, body


@cache
def _converse_shape():
    from botocore.session import Session

    return Session().get_service_model("bedrock-runtime").operation_model("Converse").output_shape


def _converse(request, case):
    """Bedrock's."""
    from botocore.validate import validate_parameters

    if case == "limited":
        return 429, {"message": "Too many requests"}, {"x-amzn-ErrorType": "ThrottlingException"}
    if case == "long":
        return 400, {"message": "Input is too long."}, {"x-amzn-ErrorType": "ValidationException"}
    cut = case == "thinking" and request["inferenceConfig"]["maxTokens"] < 100
    content = [{"reasoningContent": {"reasoningText": {"text": "Hm."}}}] * (case == "thinking")
    # A guardrail's owner chooses the words that it puts in a reply's place.
    text = {"declined": SORRY, "stopped": "Please ask about banking."}.get(case, SURE)
    content += [{"text": text}] * (not cut and case != "filtered")
    reasons = {"filtered": "content_filtered", "stopped": "guardrail_intervened"}
    written = 5 * (case not in reasons)
    body = {"output": {"message": {"role": "assistant", "content": content}}}
    body |= {"stopReason": "max_tokens" if cut else reasons.get(case, "end_turn")}
    body |= {"usage": {"inputTokens": 10, "outputTokens": written, "totalTokens": 10 + written}}
    validate_parameters(body := body | {"metrics": {"latencyMs": 1}}, _converse_shape())
    return 200, body


_ANSWERS = {
    "/chat/completions": _chat_completion,
    "/responses": _response,
    "/messages": _message,
    ":generateContent": _generated_content,
    "/converse": _converse,
}
