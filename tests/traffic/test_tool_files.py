import json

import pytest

from qagent_mlflow.errors import InputError
from qagent_mlflow.traffic.tool_files import read_tool_file

FIND = {"name": "find", "description": "Find an order.", "parameters": {"type": "object"}}
TOOL, WEB_SEARCH = {"type": "function", "function": FIND}, {"type": "web_search_preview"}


def read(folder, text):
    (folder / "tools.json").write_text(text)
    return read_tool_file(folder / "tools.json")


@pytest.mark.parametrize("content", [[WEB_SEARCH, TOOL], {"model": "m", "tools": [WEB_SEARCH, TOOL]}])
def test_a_providers_own_tool_is_left_out_as_it_is_in_a_log(tmp_path, content):
    assert read(tmp_path, json.dumps(content)) == [FIND]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps([WEB_SEARCH]), "has no function tool"),
        (json.dumps([TOOL, {"type": "function", "function": {}}]), "Row 2 .* is not a function tool"),
        (json.dumps([TOOL, FIND["parameters"]]), "Row 2 .* is not a function tool"),
        (json.dumps([TOOL, FIND | {"name": ""}]), "Row 2 .* an empty name"),
        (f"[\n{json.dumps(TOOL)},\n]", "no comma after the last item"),
    ],
)
def test_a_file_without_usable_tools_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
