"""The flaws that any text can have. Whatever the conversation itself holds is never a flaw."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, cached_property

from qagent_mlflow.analysis.text.repetition import loop_in
from qagent_mlflow.analysis.text.salad import is_token_salad
from qagent_mlflow.analysis.text.words import normalized, without_code
from qagent_mlflow.episode import TextFlaw

_BROKEN = re.compile(
    r"""
      [\ufffd\x00-\x08\x0b\x0e-\x1a\x7f-\x9f\ue000-\uf8ff]  # What a failed decoding leaves, and control codes
    | [ÃÂÐÑ][\xa0-\xbf] | â€ | [à-é][\xa0-\xbf]{2} | ðŸ     # UTF-8 that was read as Latin-1
    | [ĠĊ▁][A-Za-z] | <0x[0-9A-F]{2}>                       # A tokenizer's own spelling of spaces and bytes
    """,
    re.VERBOSE,
)
# Code has these for good reasons, and prose does not.
_BROKEN_PROSE = re.compile(
    r"""
      \\u[0-9a-f]{4} | \\n\\n                       # Escapes that were not decoded
    | (?<![\w/.:=-]) [A-Za-z][a-z]{34,}             # Lost spaces
    | \b (?:[A-Za-z]\ ){12}                         # A space after every letter
    """,
    re.VERBOSE,
)
_ONLY_PUNCTUATION = re.compile(r"[\s.,;:'\"*_\u2026-]+")
_MARKER = re.compile(
    r"""
      <[|\uff5c] [^\s<>]{1,40} [|\uff5c]> | <\| \w{1,40} > | < \w{1,40} \|>
    | </? (?: think | thinking | s | unk | pad | bos | eos | (?:start|end)_of_\w+ | tool_\w+ | arg_\w+
            | function(?:_\w+)? | invoke | parameter ) (?: [ =][^<>\n]{1,80} )? >
    | \[/? (?: INST | THINK | TOOL_\w+ | AVAILABLE_TOOLS | SYSTEM_PROMPT | ARGS ) \] | <</?SYS>>
    | assistant(?:final|commentary|analysis)
    # Reasoning models begin their thinking like this.
    | \A (?: (?:Okay|Alright|Hmm|So),\ (?:so\ )?the | The ) \ user \b
    | (?m: ^ (?:user|assistant) $ | ^ (?:\#\#\#\ )? (?:User|Human|Assistant): )
    """,
    re.VERBOSE,
)
_INLINE_CODE = re.compile(r"`[^`\n]*`")
_URL_OR_FORMULA = re.compile(r"(?<!\S)[^\s/\\]*+[/\\]\S*")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
# The first word of a letter's Unicode name is its script, except for these.
_NO_SCRIPT = frozenset(
    "LATIN MATHEMATICAL MODIFIER MICRO MASCULINE FEMININE SUPERSCRIPT DOUBLE-STRUCK SCRIPT INFORMATION OHM "
    "KELVIN ANGSTROM PLANCK BLACK-LETTER FULLWIDTH IDEOGRAPHIC".split()
)
_KANA = frozenset(("HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HALFWIDTH"))
# Any language writes a few Greek letters as symbols.
_GREEK_WORD = re.compile("[\u0370-\u03ff]{3}")


class Context:
    """All that a conversation has shown the model, or that the recorded agent wrote."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def normalized(self) -> str:
        return normalized(self.text)

    @cached_property
    def scripts(self) -> set[str]:
        found = _scripts_of(self.text)
        # Japanese and Korean also use Chinese characters.
        return found | {"CJK"} if found & {"KANA", "HANGUL"} else found


def flaws_of_prose(text: str, context: Context) -> Iterator[TextFlaw]:
    outside_blocks = without_code(text)
    prose = _INLINE_CODE.sub(" ", outside_blocks)
    loop = loop_in(outside_blocks)
    if loop and loop not in context.text:
        yield TextFlaw.REPETITION
    is_json = text.startswith(("{", "[{", '["'))
    has_broken_prose = not is_json and _has_new(_BROKEN_PROSE, prose, context)
    if has_broken_prose or _has_new(_BROKEN, text, context) or _ONLY_PUNCTUATION.fullmatch(text):
        yield TextFlaw.BROKEN_CHARACTERS
    if _has_new_script(text, context):
        yield TextFlaw.FOREIGN_SCRIPT
    if _has_new(_MARKER, prose, context):
        yield TextFlaw.TEMPLATE_MARKERS
    if not is_json and is_token_salad(_URL_OR_FORMULA.sub(",", prose), lambda: context.normalized):
        yield TextFlaw.TOKEN_SALAD


def flaws_of_value(text: str, context: Context) -> Iterator[TextFlaw]:
    """Check a string in a call's arguments. It may be code, in which loops and other scripts are usual."""
    if _has_new(_BROKEN, text, context):
        yield TextFlaw.BROKEN_CHARACTERS
    if _has_new(_MARKER, text, context):
        yield TextFlaw.TEMPLATE_MARKERS


def _has_new(pattern: re.Pattern[str], text: str, context: Context) -> bool:
    # A prompt that shows <function=NAME> allows that tag with any name.
    return any(found.partition("=")[0] not in context.text for found in set(pattern.findall(text)))


def _has_new_script(text: str, context: Context) -> bool:
    scripts = _scripts_of(text)
    if not _GREEK_WORD.search(text):
        scripts.discard("GREEK")
    return bool(scripts and scripts - context.scripts)


def _scripts_of(text: str) -> set[str]:
    if text.isascii():
        return set()
    return set(map(_script_of, set("".join(_NOT_ASCII.findall(text))))) - {""}


@cache
def _script_of(character: str) -> str:
    script = unicodedata.name(character, "").partition(" ")[0]
    if not character.isalpha() or script in _NO_SCRIPT:
        return ""
    return "KANA" if script in _KANA else script
