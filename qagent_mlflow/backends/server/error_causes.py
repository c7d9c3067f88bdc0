"""Decides whose fault a server's error is: the model's, a passing one, or the set-up's.

The wordings come from the sources of vLLM, SGLang, llama.cpp, Ollama and TGI, and from the replies of hosted
APIs. Users add their own under `server_errors` in the config.
"""

import re
from dataclasses import dataclass
from enum import StrEnum

from qagent_mlflow.config.options import ServerErrorOptions


class Cause(StrEnum):
    # The model wrote a call that the server could not parse. It counts against the model.
    MALFORMED_CALL = "malformed_call"
    # The conversation does not fit in the context. It ends the episode.
    CONTEXT_OVERFLOW = "context_overflow"
    # The same request may succeed, so it is sent again.
    RETRY = "retry"
    # The request itself is refused. The episode is unscored.
    SETUP = "setup"


@dataclass(frozen=True)
class Wording:
    cause: Cause
    # A regular expression, which ignores letter case.
    pattern: str
    # The server says the same for a passing fault. So the request is sent again, and `cause` applies only
    # if the error persists while the server answers other requests.
    ambiguous: bool = False


WORDINGS = (
    # vLLM, SGLang, Ollama, LM Studio, OpenAI and others
    Wording(Cause.CONTEXT_OVERFLOW, r"maximum (context|model) length|context[ _]length[ _]exceeded"),
    Wording(
        Cause.CONTEXT_OVERFLOW,
        r"(exceed(s|ed)?|overflows?|(longer|greater|larger) than)( \S+){0,4} "
        r"context (length|size|window|limit)",
    ),
    Wording(Cause.CONTEXT_OVERFLOW, r"context (window|length|limit)( \w+){0,2} (exceeded|reached)"),
    Wording(Cause.CONTEXT_OVERFLOW, r"(prompt|input|conversation) (is )?too long|context (the )?overflows"),
    Wording(Cause.CONTEXT_OVERFLOW, r"reduce the length of the (messages|prompt|input)"),
    # SGLang and Gemini
    Wording(Cause.CONTEXT_OVERFLOW, r"(exceeds|longer than) the maximum (allowed length|number of tokens)"),
    Wording(Cause.CONTEXT_OVERFLOW, r"exceeds the KV memory budget"),
    # llama.cpp. Its slots can share one KV cache, which the others may have filled.
    Wording(Cause.CONTEXT_OVERFLOW, r"exceed_context_size|context shift is disabled"),
    Wording(Cause.CONTEXT_OVERFLOW, r"context size has been exceeded", ambiguous=True),
    # LiteLLM
    Wording(Cause.CONTEXT_OVERFLOW, r"ContextWindowExceededError"),
    # TGI
    Wording(Cause.CONTEXT_OVERFLOW, r"`inputs` (tokens \+ `max_new_tokens`|must have less than)"),
    # llama.cpp
    Wording(Cause.MALFORMED_CALL, r"failed to parse (tool call|input at pos)|invalid diff: "),
    Wording(Cause.MALFORMED_CALL, r"does not match the expected \S+ format"),
    # vLLM and SGLang with gpt-oss, whose parser raises errors
    Wording(Cause.MALFORMED_CALL, r"unexpected tokens remaining in message header|HarmonyError"),
    Wording(Cause.MALFORMED_CALL, r"unexpected (token \d+|EOS) while|unknown (channel|recipient): "),
    Wording(Cause.MALFORMED_CALL, r"unknown role: (final|analysis|commentary)|channel marker present but"),
    Wording(Cause.MALFORMED_CALL, r"failed to parse reasoning content", ambiguous=True),
    # Ollama, which passes on the error of each family's parser
    Wording(Cause.MALFORMED_CALL, r"error parsing tool call|XML syntax error|expected element type <"),
    Wording(Cause.MALFORMED_CALL, r"failed to parse (XML|JSON:|arguments|function call|value for|Laguna)"),
    Wording(
        Cause.MALFORMED_CALL, r"(invalid|incomplete GLM|empty Laguna) tool call[: ]|no tool calls? found"
    ),
    Wording(Cause.MALFORMED_CALL, r"empty (function|argument) name|mismatched arg_key|invalid function call"),
    Wording(Cause.MALFORMED_CALL, r"tool \S+ (is not declared|not found)|is missing for tool"),
    Wording(Cause.MALFORMED_CALL, r"expected 'call:' prefix|expected '\{' in tool call|repair failed to"),
    Wording(
        Cause.MALFORMED_CALL, r"\b(malformed|missing|unterminated) ATEM\b|\bGlimmer (function|call|recip)"
    ),
    Wording(Cause.MALFORMED_CALL, r"unexpected end of JSON input|invalid character '", ambiguous=True),
    Wording(Cause.MALFORMED_CALL, r"\"(invalid format|unterminated string)\"", ambiguous=True),
    # TGI, Groq and Gemini
    Wording(Cause.MALFORMED_CALL, r"Tool error: (failed to parse generated|could not convert arguments)"),
    Wording(Cause.MALFORMED_CALL, r"tool_use_failed|tool call validation failed|malformed_function_call"),
    # A chat template that raises an error will raise it again.
    Wording(Cause.SETUP, r"jinja|template ?error|template: \S*:\d+|only supports single tool-calls"),
    # vLLM refuses --max-tokens itself, however short the conversation is.
    Wording(Cause.SETUP, r"cannot be greater than max_model_len"),
    # A gateway withheld the reply, so what the model wrote is not known.
    Wording(Cause.SETUP, r'finish_reason": "content_filter"'),
    # TGI answers a failure of its model server with status 424.
    Wording(Cause.RETRY, r"request failed during generation"),
)
# A login, an address or a rate limit. What the model wrote cannot cause these, whatever their text says.
_NEVER_THE_MODELS = (401, 402, 403, 404, 429)
# How OpenAI's client words the status in its exceptions.
_RECORDED_STATUS = re.compile(r"Error code: (\d{3})")


def classify(status: int, body: str, own: ServerErrorOptions) -> Wording:
    """Return the wording that explains an error. The user's `own` come first, then ours, then the status."""
    for name, texts in own:
        if any(text.lower() in body.lower() for text in texts):
            return Wording(Cause(name), "")
    if status not in _NEVER_THE_MODELS:
        # The earliest match wins, because an error may go on to quote the model's text.
        found = [(match.start(), each) for each in WORDINGS if (match := re.search(each.pattern, body, re.I))]
        if found:
            return min(found, key=lambda pair: pair[0])[1]
    return Wording(Cause.RETRY if status in (200, 408, 429) or status >= 500 else Cause.SETUP, "")


def recorded_cause(error: str) -> Cause:
    """Return the cause of an error that another harness recorded.

    An ambiguous one counts against the model only if it persists, which a single record cannot show.
    """
    status = _RECORDED_STATUS.search(error)
    if any(wording.ambiguous and re.search(wording.pattern, error, re.I) for wording in WORDINGS):
        return Cause.RETRY
    return classify(int(status[1]) if status else 500, error, ServerErrorOptions()).cause
