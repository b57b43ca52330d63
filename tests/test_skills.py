"""The skills are well formed, ship in the wheel, and say only what the real tools accept."""

import json
import re
import zipfile
from dataclasses import fields

import pytest

from crystal_mcp.interfaces import assets
from crystal_mcp.models import memory as models
from tests.helpers.installing import wheel
from tests.helpers.stdio import Server

SKILLS = {file.parent.name: file for file in assets.folder("skills").glob("*/SKILL.md")}
NAMES = ["crystal-task-writeback", "crystal-debug-recall", "crystal-task-recall"]


def example(name):
    return json.loads(re.search("```json(.*?)```", SKILLS[name].read_text(), re.DOTALL)[1])


def unknown_keys(value, schema):
    for key in value if isinstance(value, dict) else ():
        known = schema["properties"].get(key)
        yield from unknown_keys(value[key], known) if known else [key]


@pytest.mark.parametrize("name", NAMES)
def test_a_skill_is_in_the_portable_format_and_works_without_the_server(name):
    text = SKILLS[name].read_text()
    description = re.match(f"---\nname: {name}\ndescription: (.+)\n---\n", text)[1]
    assert len(description) <= 1024 and not re.search(": | #", description)  # plain YAML
    assert f"${name} " in SKILLS[name].with_name("agents").joinpath("openai.yaml").read_text()
    assert "Never claim" in text.partition("## Without crystal")[2]


def test_the_examples_work_and_every_name_is_the_server_s(monkeypatch):
    monkeypatch.setenv("CRYSTAL_EMBEDDING_PROVIDER", "none")
    write, debug, task = map(example, NAMES)
    with Server() as server:
        tools = {tool["name"]: tool["inputSchema"] for tool in server.open()[1]["tools"]}
        receipt, _ = server.call("write_task_memory", **write)
        recalled, _ = server.call("recall_for_task", **debug)
        assert server.call("recall_for_task", **task)[0]["mode"] == "task"
    assert [item["note_id"] for item in recalled["project_memories"]] == [receipt["note_id"]]
    assert not list(unknown_keys(write, tools["write_task_memory"]))
    assert not list(unknown_keys(debug | task, tools["recall_for_task"]))

    shapes = (models.Recall, models.Lesson, models.Item, models.Validity, models.Receipt)
    known = f"{tools} {[(field.name, field.type) for shape in shapes for field in fields(shape)]}"
    for file in SKILLS.values():
        assert {
            w for w in re.findall(r"`(\w+)`", file.read_text()) if f"'{w}'" not in known
        } == set()


def test_the_wheel_holds_the_skills_inside_the_package(tmp_path):
    with zipfile.ZipFile(wheel(tmp_path)) as built:
        packaged = {name for name in built.namelist() if name.startswith("crystal_mcp/skills/")}
    parts = ("SKILL.md", "agents/openai.yaml")
    assert packaged == {f"crystal_mcp/skills/{name}/{part}" for name in NAMES for part in parts}
