import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crystal_mcp.text.code.signatures import (
    error_lines,
    is_specific,
    shows_failure,
    signature,
    without_ports,
)

names = st.text("abcdefghijklmnopqrstuvwxyz_-", min_size=1, max_size=8)
paths = st.builds(
    lambda root, parts: root + "/".join(parts) + ".py",
    st.sampled_from(["/", "", "./", "~/", "C:\\"]),
    st.lists(names, min_size=1, max_size=4),
)
circumstances = st.fixed_dictionaries(
    {
        "path": paths,
        "line": st.integers(1, 9999),
        "port": st.integers(55000, 61000),
        "ip": st.ip_addresses(v=4),
        "id": st.uuids(),
        "pointer": st.integers(0, 2**48).map(hex),
        "time": st.datetimes().filter(lambda time: time.year > 999).map(lambda t: t.isoformat()),
        "seconds": st.floats(0, 999).map("{:.2f}".format),
    }
)

WITH_A_PORT = [
    "Error: connect ECONNREFUSED 127.0.0.1:{}",
    "Error: connect ECONNREFUSED ::1:{}",
    "Error: listen EADDRINUSE: address already in use :::{}",
    "dial tcp [::1]:{}: connect: connection refused",
    "listen tcp :{}: bind: address already in use",
    "Error 111 connecting to db:{}. Connection refused.",
    "curl: (7) Failed to connect to localhost port {} after 0 ms",
    "OSError: Connect call failed ('127.0.0.1', {})",
    "HTTPConnectionPool(host='localhost', port={}): Max retries exceeded",
    "Cannot reach postgres://app@db.internal:{}/shop",
    'Get "http://localhost:{}": connection refused',
    "Error: P1001: Can't reach database server at `localhost`:`{}`",
    "java.net.ConnectException: Failed to connect to /127.0.0.1:{}",
    'connection to server on socket "/tmp/.s.PGSQL.{}" failed: No such file or directory',
    "OSError: Connect call failed ('db', {})",
    "listen tcp4 :{}: bind: address already in use",
    "nc: connect to db ({}) failed",
    "错误：无法连接到端口 {}",
]


@pytest.mark.parametrize("template", WITH_A_PORT)
def test_only_a_services_port_is_kept(template):
    service, ephemeral, other = (signature(template.format(n)) for n in (5432, 49731, 58012))
    assert service != without_ports(service) == ephemeral == other


def test_a_socket_names_its_service_wherever_it_lies():
    files = "/run/docker.sock", "/home/dev/.colima/docker.sock", "/run/redis.sock"
    docker, moved, redis = (signature(f"Error: connect ENOENT {file}") for file in files)
    assert docker == moved != redis
    assert without_ports(redis) == "error: connect enoent <path>"


@pytest.mark.parametrize(
    "template",
    [
        "{path}:{line}:7: error: Incompatible return value type",
        "PermissionError: [Errno 13] Permission denied: '{path}'",
        "Error: connect ECONNREFUSED {ip}:{port}",
        "{time} ERROR job {id} lost its lease after {seconds}s",
        "TypeError: <Cart object at {pointer}> is not iterable (line {line})",
        "make: *** [Makefile:1{line}: deploy] the bucket is gone",
        "OSError: port {port} is taken by pid {line}",
    ],
)
@given(circumstances, circumstances)
def test_a_signature_ignores_the_circumstances(template, one, other):
    assert signature(template.format(**one)) == signature(template.format(**other))


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("{}: 'price'", "KeyError", "ValueError"),
        ("ModuleNotFoundError: No module named '{}'", "yaml", "toml"),
        ("Error: Cannot find module '{}'", "lodash/fp", "@scope/fp"),
        ("no required module provides package {}", "example.com/a/b", "example.com/a/c"),
        ("a.ts(3,1): error {}: Bad argument", "TS2345", "TS2322"),
        ("error[{}]: mismatch", "E0308", "E0277"),
        ("Request failed with status code {}", "401", "503"),
        ("gh: refused (HTTP {})", "403", "404"),
        ("package needs Python {}", "3.11", "3.12"),
        ("unknown hash {}", "sha256", "sha512"),
        *((template, 5432, 6379) for template in WITH_A_PORT),
    ],
)
def test_a_signature_keeps_what_tells_errors_apart(template, one, other):
    assert signature(template.format(one)) != signature(template.format(other))


@given(st.text())
def test_colour_and_indentation_change_no_signature(line):
    assert signature(f"  \x1b[31m{line}\x1b[0m") == signature(line)


@given(st.text(), st.integers(0, 5))
def test_error_lines_are_bounded_for_any_text(text, limit):
    assert len(error_lines(f"fatal: {text}\n{text}", limit)) <= limit


OUTPUTS = {
    "python": 'Traceback (most recent call last):\n  File "a.py", line 3\n    raise KeyError(k)\n'
    "»KeyError: 'price'",
    "python assert": 'Traceback:\n  File "a.py", line 3\n    assert got == want, f"got {got}"\n'
    "»AssertionError: rounded down to 2.67",
    "pytest": "FAILED tests/test_a.py::test_sum\nE   »ValueError: bad currency\n1 failed in 0.1s",
    "go": "# shop\n»./cart.go:9:2: undefined: Total\nFAIL\tshop [build failed]",
    "go cycle": "package shop\n\t»imports shop from a.go: import cycle not allowed",
    "go test": "--- FAIL: TestSum (0.00s)\n    »sum_test.go:9: Sum() = 3, want 4\nFAIL",
    "rust": "»error[E0308]: mismatched types\n --> src/a.rs:2:5\nerror: could not compile `a`",
    "rust panic": "thread 'main' panicked at src/a.rs:2:5:\n»attempt to divide by zero",
    "typescript": "»src/a.ts(3,1): error TS2304: Cannot find name 'cart'.\nFound 1 error.",
    "node": "»TypeError: cart.map is not a function\n    at total (/app/a.js:3:9)",
    "eslint": "/app/a.js\n  »3:9  error  Unexpected console statement  no-console\n✖ 1 problem",
    "java": "java.lang.IllegalStateException: no context\n\tat a.B.c(B.java:3)\n"
    "»Caused by: java.net.BindException: Address already in use",
    "c": "a.c:1:1: warning: unused\n»a.c:2:10: fatal error: zlib.h: No such file or directory",
    "ruff": "»a.py:3:1: B006 Do not use mutable data structures for argument defaults",
    "npm": "npm warn deprecated a\n»npm error code ERESOLVE\nnpm error A complete log is in: /a",
    "pip": "Collecting a\n»ERROR: No matching distribution found for torchh",
    "shell": "Exit code 127\n»bash: line 1: pnpm: command not found",
    "postgres": '»psql:a.sql:3: ERROR:  relation "orders" does not exist',
    "task runner": "[lint] \x1b[1m»a.go:3:1: exported type needs a comment (revive)",
}


@pytest.mark.parametrize("tool", OUTPUTS)
def test_the_telling_line_comes_first(tool):
    output = OUTPUTS[tool]
    assert error_lines(output.replace("»", ""))[0] == output.split("»")[1].splitlines()[0]


@pytest.mark.parametrize(
    "output",
    [
        "",
        "12 passed, 0 failed in 0.3s",
        "a.c:1:1: warning: unused variable",
        "go: downloading example.com/pkg/errors v0.9.1",
        "    a_test.go:9: got the expected error\n--- PASS: TestErrors (0.00s)",
    ],
)
def test_healthy_output_has_no_errors(output):
    assert error_lines(output) == []
    assert not shows_failure(output)


@pytest.mark.parametrize(
    "line",
    [
        "exit status 1",
        "FAIL",
        "FAIL\tshop/cart\t0.2s",
        "TypeError",
        "assert 3 == 4",
        "2 tests failed in 0.3s",
        "",
    ],
)
def test_errors_that_anything_could_give_are_not_specific(line):
    assert not is_specific(signature(line))


@pytest.mark.parametrize("line", ["KeyError: 'price'", "error TS2345", "证书验证失败无法连接"])
def test_a_name_or_a_code_makes_an_error_specific(line):
    assert is_specific(signature(line))


@pytest.mark.parametrize("piece", ["a", "a.", "/a", "1:", " ", "[a] ", "\x1b[", "error: a\n"])
def test_an_error_is_found_after_a_megabyte_of_repetition(piece):
    flood = piece * (2**20 // len(piece))
    assert error_lines(f"error {flood}\nKeyError: 'price'")[0] == "KeyError: 'price'"


def test_signatures_load_nothing_heavy():
    code = "import sys, crystal_mcp.text.code.signatures; assert 'apsw' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
