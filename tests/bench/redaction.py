"""Measure redaction on the Claude Code transcripts under a home folder.

python tests/bench/redaction.py HOME_DIR
"""

import json
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from crystal_mcp.redact import redact

MARKER = re.compile(r"\[REDACTED:([\w.-]+)\]")


def texts_in(content: object) -> Iterator[str]:
    """Yield what is said, thought, passed to a tool or returned by one."""
    match content:
        case str():
            yield content.encode(errors="replace").decode()
        case list():
            for block in content:
                yield from texts_in(block)
        case {"input": dict(arguments)}:
            yield from texts_in("\n".join(map(str, arguments.values())))
        case {"text": inner} | {"thinking": inner} | {"content": inner}:
            yield from texts_in(inner)


def message_texts(home: Path) -> Iterator[str]:
    for path in sorted(home.glob(".claude/projects/*/*.jsonl")):
        for line in path.read_bytes().splitlines():
            try:
                record = json.loads(line)
            except ValueError:
                continue
            if text := "\n".join(texts_in(record.get("message"))):
                yield text


def cpu_seconds(texts: list[str]) -> float:
    start = time.process_time()
    for text in texts:
        redact(text)
    return time.process_time() - start


def main(home: Path) -> None:
    texts = list(message_texts(home))
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    print(f"{len(texts):,} messages, {megabytes:.1f} MB")
    print(f"first call: {cpu_seconds(['Hello']) * 1e3:.0f} ms")
    print(f"speed: {megabytes / min(cpu_seconds(texts) for _ in range(3)):.0f} MB/s")
    print(f"short clean message: {cpu_seconds(['Now run the tests again.'] * 10**5) * 10:.1f} µs")

    redactions: Counter[str] = Counter()
    for text in texts:
        redactions += Counter(MARKER.findall(redact(text))) - Counter(MARKER.findall(text))
    print(f"{redactions.total():,} redactions")
    for rule, count in redactions.most_common():
        print(f"{count:8,}  {rule}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
