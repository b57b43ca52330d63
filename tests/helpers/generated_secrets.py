"""Secrets of every kind, drawn from a seed so that none stands in the repository."""

import base64
import hashlib
import random
import re
import string
import textwrap
import uuid
from base64 import b64encode
from hashlib import sha512

from hypothesis import strategies as st

from tests.helpers import everyday_secrets
from tests.helpers.everyday_secrets import invented

# Made here, so that no scanner takes this file for a leak.
RANDOM = b64encode(sha512(b"crystal").digest(), b"Xy").decode()
SECRET = RANDOM[:36]
TOKEN = f"ghp_{SECRET}"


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
