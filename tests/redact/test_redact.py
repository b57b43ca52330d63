import base64
import hashlib
import json
import random
import re
import string
import subprocess
import sys
import textwrap
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crystal_mcp.redact import redact, tables
from crystal_mcp.redact.own_rules import OWN_RULES
from crystal_mcp.redact.rule import compiled, vendored_rules
from crystal_mcp.redact.update import convert, is_wanted
from tests.helpers import everyday_secrets
from tests.helpers.everyday_secrets import invented

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "alnum": ALNUM,
    "base64": ALNUM + "+/",
    "digits": string.digits,
    "hex": "0123456789abcdef",
    "letters": string.ascii_letters,
    "lower": string.ascii_lowercase,
    "upper": string.ascii_uppercase + string.digits,
    "url": ALNUM + "_-",
}

# `<alnum 36>` stands for 36 random characters, and «» enclose the secret if it is not everything.
KINDS = {
    "anthropic": "sk-ant-api03-<url 93>AA",
    "anthropic oauth": "sk-ant-oat01-<url 95>",
    "aws key id": "AKIA<upper 16>",
    "aws secret": "aws_secret_access_key = «<base64 40>»",
    "azure storage": "AccountName=logs;AccountKey=«<base64 86>==»;EndpointSuffix=core.windows.net",
    "basic header": "Authorization: Basic «<alnum 26>==»",
    "bearer header": 'curl -H "Authorization: Bearer «<url 40>»" localhost',
    "chinese password": "数据库密码是«<letters 6><digits 4>»，别外传",
    "command option": "deploy --token «<alnum 32>» --force",
    "connection string": "Server=db;Password=«<alnum 8>#<digits 3>»;User Id=sa",
    "curl user": "curl -s -u admin:«<alnum 14>» localhost",
    "docker login": "docker login -u ci -p «<alnum 12>» registry",
    "databricks": "dapi<hex 32>",
    "datadog": "DATADOG_API_KEY=«<hex 32>»",
    "digitalocean": "dop_v1_<hex 64>",
    "discord webhook": "https://discord.com/api/webhooks/<digits 18>/«<url 68>»",
    "django": "SECRET_KEY = '«django-insecure-<alnum 9>$(=#<digits 2>!<alnum 30>»'",
    "docker hub": "dckr_pat_<url 27>",
    "env key": "export BILLING_API_KEY=«<alnum 32>»",
    "env password": "DB_PASSWORD=«<letters 9>»",
    "env uuid key": "API_KEY=«<hex 8>-<hex 4>-<hex 4>-<hex 4>-<hex 12>»",
    "github": "ghp_<alnum 36>",
    "github fine-grained": "github_pat_<alnum 22>_<alnum 59>",
    "github oauth": "gho_<alnum 36>",
    "gitlab": "glpat-<url 20>",
    "google": "AIza<url 35>",
    "google oauth": "GOCSPX-<url 28>",
    "grafana": "glsa_<alnum 32>_<hex 8>",
    "groq": "gsk_<alnum 52>",
    "hugging face": "hf_<letters 34>",
    "json password": '{"password": "«<alnum 5> !<alnum 5>»"}',
    "json password, escaped": r"{\"password\": \"«<alnum 12>»\"}",
    "json secret": '{"client_secret": "«<url 40>»"}',
    "jwt": "eyJ<alnum 33>.eyJ<url 80>.<url 43>",
    "jwt, long": "eyJ<alnum 33>.eyJ<url 6000>.<url 342>",
    "kubernetes variable": "- name: DB_PASSWORD\n  value: «<letters 8><digits 2>»",
    "kubernetes variable in a diff": "+- name: DB_PASSWORD\n+  value: «<letters 8><digits 2>»",
    "linear": "lin_api_<alnum 40>",
    "mysql option": "mysql -u root -p«<alnum 12>» shop",
    "npm": "npm_<alnum 36>",
    "openai": "sk-proj-<url 74>T3BlbkFJ<url 73>A",
    "openai compatible": "sk-<hex 32>",
    "openrouter": "sk-or-v1-<hex 64>",
    "password in prose": "the password is «<letters 7><digits 3>» for now",
    "pypi": "pypi-AgEIcHlwaS5vcmc<url 400>",
    "query token": "https://example.com/feed?access_token=«<alnum 32>»&page=2",
    "redis option": "redis-cli -h cache -a «<alnum 12>» ping",
    "sql": "ALTER USER 'app'@'%' IDENTIFIED BY '«<lower 10>»'",
    "sql role": "CREATE ROLE app WITH LOGIN PASSWORD '«<lower 10>»'",
    "word in a connection string": "host=db password=«<lower 10>» dbname=shop",
    "sendgrid": "SG.<url 22>.<url 43>",
    "shopify": "shpat_<hex 32>",
    "slack": "xoxb-<digits 12>-<digits 12>-<alnum 24>",
    "slack webhook": "https://hooks.slack.com/services/T<upper 8>/B<upper 10>/<alnum 24>",
    "square": "sq0atp-<url 22>",
    "stripe": "sk_live_<alnum 24>",
    "stripe webhook": "whsec_<alnum 32>",
    "tailscale": "tskey-api-<alnum 17>-<alnum 33>",
    "telegram": "<digits 10>:AA<url 33>",
    "twilio": "SK<hex 32>",
    "url password": "postgresql+asyncpg://app:«<alnum 12>»@db.internal:5432/shop",
    "url password, no user": "redis://:«<letters 6>»@cache",
    "url password, unescaped": "amqp://app:«<letters 4>@<alnum 4>#<alnum 4>»@broker/jobs",
    "url password with slash": "x-custom://app:«<letters 4>/<alnum 8>»@host",
    "vault": "hvs.<url 95>",
    "xml password": "<password>«<letters 8><digits 2>»</password>",
    "yaml password": "password: «<letters 8><digits 2>»",
}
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
DIGEST = hashlib.sha512(b"crystal").digest()
UUID = uuid.UUID(bytes=DIGEST[:16], version=4)
ORDINARY = [
    f"commit {DIGEST.hex()[:40]}",
    f"Fix the access token check in {DIGEST.hex()[:40]}",
    f"{DIGEST.hex()[:64]}  secret_key.py",
    f'"integrity": "sha512-{base64.b64encode(DIGEST).decode()}"',
    f"key: {UUID}",
    f'{{"sessionId": "{UUID}", "cache_key": "{DIGEST.hex()[:32]}"}}',
    f"CACHE_KEY={DIGEST.hex()[:40]}",
    f"key = toolu_01{base64.b64encode(DIGEST, b'aB').decode()[:22]}",
    "token = get_token()",
    "token = ctx.ToolUseID",
    "def sign(private_key: Ed25519PrivateKey) -> bytes:",
    'VERSION_META_KEY = "io.modelcontextprotocol/protocolVersion"',
    "kinds = {number:!0,password:!0,range:!0}",
    "token = self._next_token_v2",
    "secret = settings.oauth2_client_secret",
    "def login(user: str, password: str) -> None:",
    "password: Optional[str] = None",
    "connect(password=password, token=access_token)",
    "password = sha256(raw)",
    'password = os.environ["DB_PASSWORD"]',
    "const apiKey = process.env.OPENAI_API_KEY;",
    'labels = {"password": "Enter your password"}',
    'print("password=" + password + "!")',
    "DB_PASSWORD=${DB_PASSWORD}",
    "API_KEY=your-api-key-here",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "password: <your password>",
    "Authorization: Bearer $TOKEN",
    "Bearer authentication is described below",
    "postgres://app:${PASSWORD}@db/shop",
    "http://localhost:5173/@vite/client",
    "ssh://git@example.com:22/repo.git",
    "password: string\nconfirm_password = password\nself.password = entered",
    "connect(user=name, password=entered)\n{\n  password: entered,\n}",
    "The password is required. My password is wrong, and the password is stored in the vault.",
    "Check that the password is correct and that the password is present.",
    "the library identified by 'name'",
    "PWD=/home/dev/project1",
    "max_tokens = 100000000000",
    "pip install sk-learn-compatible-estimators",
    "ghp_" + "x" * 36,
    'if line == "-----BEGIN RSA ' + 'PRIVATE KEY-----":\n    return parse(line)',
    "密码是必填项，令牌：见文档",
    "",
]

quick = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def generate(template, seed=0):
    """Return what precedes a fresh secret, the secret and what follows it."""
    rng = random.Random(f"{template}{seed}")
    text = re.sub(
        r"<(\w+) (\d+)>", lambda m: "".join(rng.choices(ALPHABETS[m[1]], k=int(m[2]))), template
    )
    return re.split("[«»]", text) if "«" in text else ("", text, "")


def key_lines(label="RSA PRIVATE KEY"):
    body = base64.b64encode(random.Random(0).randbytes(1190)).decode()
    return [f"-----BEGIN {label}-----", *textwrap.wrap(body, 64), f"-----END {label}-----"]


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


secrets = st.builds(generate, st.sampled_from(list(KINDS.values())), st.integers(0, 20))
fragments = st.one_of(
    st.text(max_size=8),
    secrets.map("".join),
    st.sampled_from([*ORDINARY, *key_lines()[:3], key_lines()[-1]]),
    st.sampled_from(
        [shape.replace("§", invented(kind, 0)) for shape, kind in everyday_secrets.SHAPES]
    ),
    st.sampled_from(["password", "token", "=", ": ", '"', "://", "@", "[REDACTED:", "jwt]", "\n"]),
)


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
