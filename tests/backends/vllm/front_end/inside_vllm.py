"""Runs in vLLM's environment. Puts the questions in one JSON file to its code, and answers in another."""

import functools
import json
import re
import sys
from pathlib import Path

from transformers import AutoTokenizer
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.model_executor.layers.quantization import QUANTIZATION_METHODS
from vllm.parser.parser_manager import ParserManager
from vllm.reasoning import ReasoningParserManager
from vllm.renderers.chat_utils.chat_template import load_chat_template
from vllm.tool_parsers import ToolParserManager
from vllm.utils.argparse_utils import FlexibleArgumentParser

PARSER = FlexibleArgumentParser()
SERVE = ServeSubcommand().subparser_init(PARSER.add_subparsers(dest="subparser"))
MARK = re.compile(r"<[^<>=\s]+>|\[/?[A-Z_]+\]")


def parse_command(command):
    args = PARSER.parse_args(command)
    ServeSubcommand().validate(args)
    online = AsyncEngineArgs.from_cli_args(args).quantization_config
    if args.tool_call_parser:
        ToolParserManager.get_tool_parser(args.tool_call_parser)
    if args.reasoning_parser:
        ReasoningParserManager.get_reasoning_parser(args.reasoning_parser)
    return vars(args) | {
        "quantized_layers": [kind for kind in ("linear", "moe") if getattr(online, kind, None)]
    }


@functools.cache
def tokenizer_with_marks(name, template):
    """The families' own tokenizers hold their marks as single tokens, and the parsers look for those."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.add_tokens(sorted({"<think>", "</think>", *MARK.findall(template)}))
    return tokenizer


def parse_reply(case):
    tokenizer = tokenizer_with_marks(case["tokenizer"], case["template"])
    switches = {"enable_thinking": True, "thinking": True}
    request = ChatCompletionRequest(
        messages=[{"role": "user", "content": "Hi"}], tools=[case["tool"]], chat_template_kwargs=switches
    )
    parser_class = ParserManager.get_parser(case["tool_parser"], case["reasoning_parser"], True)
    parser = parser_class(tokenizer, request.tools, chat_template_kwargs=switches)
    reasoning, _, calls = parser.parse(case["reply"], request, enable_auto_tools=True)
    return {
        "reasoning": reasoning and reasoning.strip(),
        "calls": [[call.name, arguments_of(call)] for call in calls or ()],
    }


def arguments_of(call):
    try:
        return json.loads(call.arguments or "{}")
    except ValueError:
        return None


def render(case):
    tokenizer = AutoTokenizer.from_pretrained(case["tokenizer"])
    template = load_chat_template(case["template"])
    return tokenizer.apply_chat_template(
        [{"role": "user", "content": "Hi"}], chat_template=template, tokenize=False
    )


def answer(function, cases):
    answers = {}
    for name, case in cases.items():
        try:
            answers[name] = function(case)
        except (Exception, SystemExit) as error:
            answers[name] = {"error": repr(error)}
    return answers


if __name__ == "__main__":
    questions = json.loads(Path(sys.argv[1]).read_text())
    answers = {
        "commands": answer(parse_command, questions.get("commands", {})),
        "replies": answer(parse_reply, questions["replies"]),
        "templates": answer(render, questions.get("templates", {})),
        "flags": [action.option_strings for action in SERVE._actions if action.option_strings],
        "quantizations": QUANTIZATION_METHODS,
    }
    Path(sys.argv[2]).write_text(json.dumps(answers, default=str))
