import json
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crystal_mcp.redact import redact, tables
from crystal_mcp.redact.own_rules import OWN_RULES
from crystal_mcp.redact.rule import compiled, vendored_rules
from crystal_mcp.redact.update import convert, is_wanted
from tests.helpers import everyday_secrets
from tests.helpers.everyday_secrets import invented
from tests.helpers.generated_secrets import KINDS, ORDINARY, fragments, generate, key_lines, secrets

SURROUNDINGS = [
    "{}",
    "Use {}, then restart",
    "It was {}.",
    "(see {})",
    "[{}]",
    "`{}`",
    "用这个：{}。然后重启",
    "first\n+{}\r\nlast",
    r"first\n{}\nlast",
    "\x1b[32m{}\x1b[0m",
    "some words " * 100 + "{}" + " more words" * 100,
]
KEY_LAYOUTS = {
    "plain": "\n".join,
    "windows": "\r\n".join,
    "one line": " ".join,
    "json": r"\n".join,
    "json in json": r"\\n".join,
    "indented": "\n    ".join,
    "diff added": "\n+".join,
    "diff removed": "\n-".join,
    "string literals": '\\n" +\n  "'.join,
    "numbered": lambda lines: "\n".join(f"{n:6}→{line}" for n, line in enumerate(lines, 9))[7:],
    "cat -n": lambda lines: "\n".join(f"{n:6}\t{line}" for n, line in enumerate(lines, 9))[7:],
}

quick = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def masked(text):
    return re.sub(r"\[REDACTED:[\w.-]+\]", "█", redact(text))


@pytest.mark.parametrize("kind", KINDS)
def test_replaces_the_secret_and_nothing_else(kind):
    for seed, surrounding in enumerate(SURROUNDINGS):
        before, secret, after = generate(KINDS[kind], seed)
        text = surrounding.format(before + secret + after)
        assert masked(text) == surrounding.format(f"{before}█{after}")


@pytest.mark.parametrize(
    "text",
    [
        "db:\n  password: █\n  port: 5432",
        "    12→  db_password: █  # staging",
        r"db:\n+  password: █\r\n",
        "[client]\npassword = █",
        "spring.datasource.password=█",
        "Server=db;Password=█;",
        "- name: DB_PASSWORD\n  value: █",
        "<password>█</password>",
        "machine example.com login dev password █",
        "mysql -p█",
        "mysql --password=█ shop",
        "my password is █",
        "The password for root is █, so log in.",
        "数据库密码是█，别外传",
    ],
)
def test_replaces_a_password_that_is_a_plain_word(text):
    for word in ("sunshine", "Dragon", "internet", "encompasses"):
        assert masked(text.replace("█", word)) == text


def is_gone(secret, shape):
    left = redact(shape.replace("§", secret))
    pieces = (secret[start : start + 5] for start in range(len(secret) - 4))
    return not any(piece in left and piece not in shape for piece in pieces)


def test_everyday_shapes_are_caught_and_their_lookalikes_kept():
    shapes = enumerate(everyday_secrets.SHAPES)
    assert [shape for n, (shape, kind) in shapes if not is_gone(invented(kind, n), shape)] == []
    assert [line for line in everyday_secrets.ORDINARY if redact(line) != line] == []


def test_the_reported_cases(shared):
    cases = json.loads((shared / "reported" / "texts.json").read_bytes())
    for case in cases["secrets"]:
        kind, length = case.get("random", ("hex", 0))
        secret = case.get("value") or generate(f"<{kind.replace('mixed', 'alnum')} {length}>")[1]
        assert is_gone(secret, case["shape"].replace("@@", "§", 1)), case
    assert [line for line in cases["ordinary"] if redact(line) != line] == []


@pytest.mark.parametrize(
    "text",
    [
        "kind: Secret\ndata:\n  first: [REDACTED:password]\n  second: █\ntype: Opaque",
        "Cookie: first=[REDACTED:jwt]; session=█; theme=dark",
        "curl -H 'Authorization: Bearer [REDACTED:jwt]' -u ci:█ localhost",
    ],
)
def test_context_reaches_past_the_markers_of_earlier_rules(text):
    assert masked(text.replace("█", invented("mixed", 0))) == masked(text)


def test_a_key_is_replaced_whatever_stands_before_its_lines():
    assert masked("\n10:42:07 web.1 | ".join(key_lines())) == "█"


def test_marker_names_the_most_specific_rule():
    _, token, _ = generate(KINDS["github"])
    assert redact(f"API_TOKEN={token}") == "API_TOKEN=[REDACTED:github-pat]"


def test_replaces_both_halves_of_an_aws_credentials_row():
    assert masked(generate("deploy,AKIA<upper 16>,<base64 40>")[1]) == "deploy,█,█"


def test_replaces_every_secret_in_a_long_line():
    tokens = [generate(KINDS["npm"], seed)[1] for seed in range(500)]
    assert masked(",".join(tokens)) == ",".join("█" * 500)


def test_replaces_a_chain_of_glued_secrets_at_once():
    template = "xoxc-<digits 12>-<digits 12>-<digits 12>-<hex 64>"
    chain = "".join(generate(template, seed)[1] for seed in range(2000))
    assert set(masked(chain)) == {"█"}


@pytest.mark.parametrize("layout", KEY_LAYOUTS)
@pytest.mark.parametrize("label", ["PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"])
def test_replaces_a_private_key(layout, label):
    assert masked(f"Here: {KEY_LAYOUTS[layout](key_lines(label))}\nDone") == "Here: █\nDone"


@pytest.mark.parametrize("layout", KEY_LAYOUTS)
def test_replaces_a_private_key_cut_off_before_its_end(layout):
    lines = key_lines()
    key = KEY_LAYOUTS[layout]([*lines[:5], lines[5][:20]])
    assert masked(f"{key}... and so on") == "█... and so on"


def test_replaces_a_cut_off_encrypted_key():
    begin, *body, _ = key_lines()
    headers = ["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,00", ""]
    assert masked("\n".join([begin, *headers, *body, "", "Is it valid?"])) == "█\n\nIs it valid?"


def test_replaces_the_tail_of_a_private_key():
    assert masked("$ tail id_rsa\n" + "\n".join(key_lines()[-5:])) == "$ tail id_rsa\n█"


@pytest.mark.parametrize("label", ["CERTIFICATE", "PUBLIC KEY"])
def test_keeps_public_pem_blocks(label):
    block = "\n".join(key_lines(label))
    assert redact(block) == block


@pytest.mark.parametrize("text", ORDINARY)
def test_keeps_ordinary_text(text):
    assert redact(text) == text


@quick
@given(st.lists(fragments, max_size=8).map("".join))
def test_redacting_twice_changes_nothing(text):
    once = redact(text)
    assert redact(once) == once


@quick
@given(st.text(), secrets)
def test_any_character_inside_a_secret_is_handled(noise, parts):
    before, secret, after = parts
    redact(before + secret[:8] + noise + secret[8:] + after).encode()


@quick
@given(st.text(), secrets, st.text())
def test_text_around_a_secret_survives(above, parts, below):
    before, _, after = parts
    assert masked(f"{above}\n{''.join(parts)}\n{below}") == f"{above}\n{before}█{after}\n{below}"


def test_every_rule_compiles_and_has_usable_keywords():
    for rule in [*vendored_rules(), *OWN_RULES]:
        for pattern in (*rule.allow, *rule.allow_after, *rule.require):
            compiled(pattern)
        assert (rule.group or 0) <= compiled(rule.regex).groups
        assert not compiled(rule.regex).search(b"")
        assert re.fullmatch(r"[a-z0-9.-]{1,64}", rule.id)
        assert rule.keywords
        assert all(keyword == keyword.lower() for keyword in rule.keywords)


def test_import_loads_no_rules():
    code = "from crystal_mcp.redact import rule, scan\n"
    code += "assert scan._scanner.cache_info().currsize == rule.compiled.cache_info().currsize == 0"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_converter_translates_filters():
    rule = convert(
        {
            "id": "acme",
            "regex": "acme_[a-z0-9]{20}",
            "keywords": ["ACME_"],
            "filter": 'entropy(finding["secret"]) < 3.0 || tokenRatio(finding["secret"]) >= 2.5'
            ' || matchesAny(finding["secret"], [`^acme_[t]est`, "\\\\d{9}"])'
            ' || !matchesAny(finding["secret"], ["[0-9]"])',
        }
    )
    assert (rule.keywords, rule.min_entropy, rule.allow_words) == (("acme_",), 2.5, True)
    assert (rule.allow, rule.require) == (("^acme_[t]est", r"\d{9}"), ("[0-9]",))


def test_converter_drops_public_components_but_keeps_secret_ones():
    assert not is_wanted({"id": "azure-tenant-id", "skipReport": True})
    assert is_wanted({"id": "exoscale-api-secret", "skipReport": True})


def test_each_row_of_many_tables_is_read_once(monkeypatch):
    reads = []
    cells = tables._cells
    monkeypatch.setattr(tables, "_cells", lambda *row: reads.append(row) or cells(*row))
    redact("| token |\n|--|\n" * 200)
    assert 200 <= len(reads) < 2000
