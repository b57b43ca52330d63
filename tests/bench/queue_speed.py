"""Conversations a second through `crystal summarize --all`, with a model that answers at once.

python -m tests.bench.queue_speed DATA_DIR

DATA_DIR holds an imported history. It is copied first, and stays as it is.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests.fake_models import FakeModels
from tests.stdio import CRYSTAL


def answer(prompt: str, schema: dict) -> dict:
    """Made of the prompt's own words, so that notes differ, resemble each other and get links."""
    if "links" in schema["properties"]:
        link = {"relation_type": "EXTENDS", "confidence": 0.8, "description": "It builds on it."}
        ids = re.findall(r"^id (\d+):", prompt, re.M)
        return {"links": [{"target_id": int(id), **link} for id in ids[:2]]}
    transcript = prompt[prompt.index("## Turn") :]
    words = re.findall(r"\w{4,}", transcript[:3000])
    return {
        "worth_keeping": True,
        "title": " ".join(words[:8]),
        "summary": " ".join(words[:80]),
        "root_cause": " ".join(words[80:110]),
        "key_conclusions": [" ".join(words[start : start + 15]) for start in (110, 125, 140)],
        "code_snippets": [{"code": transcript[-60:]}, {"code": "invented(so_all_is_searched)"}],
        "tags": words[2:6],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch, FakeModels() as models:
        models.answer = answer
        environ = {
            "HOME": scratch,
            "CRYSTAL_DATA_DIR": shutil.copytree(data, f"{scratch}/data"),
            "CRYSTAL_LLM_PROVIDER": "openai",
            "CRYSTAL_LLM_BASE_URL": models.url,
            "CRYSTAL_LLM_API_KEY": "unused",
            "CRYSTAL_DAILY_TOKEN_CAP": "0",
        }
        started = time.perf_counter()
        printed = subprocess.check_output([*CRYSTAL, "summarize", "--all"], env=environ)
        wall, used = time.perf_counter() - started, os.times()
    done, cpu = json.loads(printed)["queue"]["completed"], used.children_user + used.children_system
    print(f"{done} conversations, {len(models.requests)} model calls")
    print(f"{done / wall:.1f} a second ({wall:.1f} s), {done / cpu:.1f} a CPU second ({cpu:.1f} s)")


if __name__ == "__main__":
    main()
