"""Imports a generated export, and one a tenth of its size, and prints time and memory.

python -m tests.bench.export_scale --gigabytes 1
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import psutil

from tests.helpers.chat_exports import chatgpt, claude

VENDORS = {"chatgpt": chatgpt, "claude-ai": claude}
NEEDLE = "zirconium thermocouple"


def generate(path, size, chat):
    """One `conversations.json` of `size` bytes, nearly all of it prose, which is the worst case."""
    chance = random.Random(1)
    letters = "etaoinshrdlucmfwypvbgk"
    vocabulary = ["".join(chance.choices(letters, k=chance.randint(2, 9))) for _ in range(50_000)]
    zipf = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    prose = " ".join(chance.choices(vocabulary, cum_weights=zipf, k=1_000_000))

    def text(length):
        start = chance.randrange(len(prose) - length)
        return prose[start : start + length]

    with (
        ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("conversations.json", "w", force_zip64=True) as file,
    ):
        written, number = file.write(b"["), 0
        while written < size:
            number += 1
            texts = [text(length) for length in (300, 2500) * chance.randint(1, 30)]
            written += file.write(json.dumps(chat(f"chat-{number}", *texts)).encode() + b",")
        file.write(json.dumps(chat("last", NEEDLE)).encode() + b"]")
    return number + 1


def watch(process):
    """The CPU seconds, and the most memory that the process and its children held together."""
    peak, seconds = 0, {}
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            seconds |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
        time.sleep(0.05)
    return sum(seconds.values()), peak


def measure(gigabytes, chat):
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "export.zip")
        conversations = generate(export, gigabytes * 1e9, chat)
        scratch = {"HOME": folder, "USERPROFILE": folder, "CRYSTAL_DATA_DIR": f"{folder}/data"}
        kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        options = {"env": kept | scratch | {"HF_HUB_OFFLINE": "1"}, "stdout": subprocess.PIPE}
        crystal = [sys.executable, "-m", "crystal_mcp"]
        start = time.perf_counter()
        with psutil.Popen([*crystal, "import", str(export)], **options) as process:
            cpu, peak = watch(process)
            wall = time.perf_counter() - start
            assert json.load(process.stdout)["imported"] == conversations
        search = subprocess.run([*crystal, "search", NEEDLE], stderr=subprocess.DEVNULL, **options)
        assert b'"last"' in search.stdout
    print(
        f"{gigabytes:g} GB, {conversations:,} conversations: {wall:.1f} s, {cpu:.1f} s of CPU, "
        f"{peak / 1e6:.0f} MB at most",
        flush=True,
    )
    return cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1, help="of unpacked JSON")
    parser.add_argument("--vendor", choices=VENDORS, default="chatgpt")
    arguments = parser.parse_args()
    small, large = (
        measure(arguments.gigabytes / share, VENDORS[arguments.vendor]) for share in (10, 1)
    )
    print(f"Ten times the input takes {large / small:.1f} times the CPU time.")


if __name__ == "__main__":
    main()
