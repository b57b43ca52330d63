"""Rules for secrets with a shape of their own that Betterleaks lacks: keys, URLs and tokens."""

import sys

from crystal_mcp.redact.rule import RedactionRule

# `\b` alone misses a token that follows `\n` in JSON, `%3D` in a URL or a terminal colour code.
TOKEN_START = r"(?:\b|\\[nrt]|%[23][0-9A-D]|\[[0-9;]*m)"

QUOTE = r"""(?:\\*["'`])"""
ASSIGN = rf"(?:{QUOTE}\]?|\*\*)?[ \t]*(?:=>|:=|[:=：])(?:\*\* )?[ \t]*"
IS = r"(?: is:? | ?[是为][:：]? ?)"

TEMPLATE = (
    r"^\\?\$(?:[{(]|[A-Z_][A-Z0-9_]*$|[a-z_]+(?:(?:[A-Z][a-z]+)*|\d)(?:$|->|\[)|\d$|env:)"
    r"|\$\{\w.*\}|\{\{.*\}\}|^\{[{%]|^\(\(|^<%|^[#%]?\{.*\}$|^[#%]?\{[A-Za-z_.]+\d?[\[(]?$"
    r"|^<.*>$|^<[A-Za-z_-]+$|^\[.*\]$|^%\w+%$|^%env\(|^@[\w.]+@$|^__[A-Z_]+__$"
    r"|^(?:%(?:\(\w+\))?[a-z]:?)+$"
)
PLACEHOLDER = (
    r"(?i)^[*x.•_#-]+$|\*{4}|x{6}|\.{3}|…|redacted|placeholder|example|(?:^|[_-])your[_ -]"
    r"|^your[a-z]+$|[_-]here$"
    r"|^(?:[a-z]+[_-]){0,2}(?:pass(?:word|wd|phrase)?|pwd?|secret|token|key)(?:[_-][a-z]+)?:? ?$"
    r"|^(?:true|false|null|none|undefined|string|required|optional|todo|(?:change|replace)[_-]?me)$"
)

PEM_BEGIN = r"-{4,5} ?BEGIN[ A-Z0-9]* PRIVATE KEY(?: BLOCK)? ?-{4,5}"
PEM_END = r"-{4,6} ?END[ A-Z0-9]* PRIVATE KEY(?: BLOCK)? ?-{4,5}"
PEM_LINE = r"[A-Za-z0-9+](?:[A-Za-z0-9+=]|\\?/){39,}"
PEM_LAST_LINE = r"[A-Za-z0-9+/=]+"
# Two capitals or digits tell it from the first word of whatever follows the key.
PEM_CUT_LINE = r"(?:[a-z]*[A-Z0-9+/]){2}[A-Za-z0-9+/=]{6,}"
# A line break, real or escaped, with any quotes, line number, diff sign or grep prefix.
PEM_BREAK = (
    r"""(?:[ \t"',+]*(?:\r?\n|\\+[rn]))+(?:[\w./-]+[:-]\d+[:-])?"""
    r"""[ \t]*(?:\d+(?:→|\\t|[\t:| ]))?[ \t"'>#+-]*"""
)
PEM_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{1,80}"
PEM_GAP = rf"(?:{PEM_BREAK}(?:{PEM_HEADER})?)+"
# How the DER, OpenSSH and PGP formats start in base64.
PEM_FIRST_LINE = r"(?:M[C-I]|b3Bl|lQ|xc)[A-Za-z0-9+/]{14,}"
NOT_A_URL_PASSWORD = rf"{TEMPLATE}|^\d+[/?#,\\]|^(?i:[*x.]+|pass(?:word|wd)?|pwd|token)$"
AWS_SECRET_NAMES = tuple(
    gap.join(words)
    for gap in ("", " ", "_", "-")
    for words in (("aws", "secret"), ("secret", "access"))
)

OWN_RULES = (
    RedactionRule(
        "private-key",
        # A block that is cut off before its end, and one whose start is missing.
        rf"{PEM_BEGIN}(?:(?:{PEM_GAP}| ?){PEM_LINE})+(?:(?:{PEM_BREAK}| ){PEM_CUT_LINE})?"
        rf"|{PEM_BEGIN}{PEM_GAP}{PEM_FIRST_LINE}"
        rf"|(?:{PEM_LINE}{PEM_BREAK})+(?:{PEM_LAST_LINE}{PEM_BREAK})?{PEM_END}",
        keywords=("private key-", "private key -", "private key block-"),
        reach=sys.maxsize // 2,
    ),
    RedactionRule(
        "url-password",
        # A URL inside another, and the addresses of Go's MySQL driver.
        r"""(?i)%3A%2F%2F[\w.-]*%3A([\w.~%!*-]+?)%40\w|\w:([^\s"'`:]+)@(?:tcp|unix)\(""",
        keywords=("%3a%2f%2f", "@tcp(", "@unix("),
        allow=(NOT_A_URL_PASSWORD, "(?i)%2F.*%2F"),
    ),
    RedactionRule(
        "authorization-header",
        rf"(?i)(?:authorization(?:{ASSIGN}|{QUOTE}, ?){QUOTE}?(?:[a-z-]+ )?|bearer(?: |%20))"
        r"([\w+/-][\w+/.~|:%-]{6,}[\w+/-]={0,2})(?:[^\w(]|$)",
        keywords=("authorization", "bearer ", "bearer%20"),
        min_entropy=2.5,
        allow_words=True,
        allow=(PLACEHOLDER,),
    ),
    RedactionRule(
        "aws-access-token",
        rf"{TOKEN_START}((?:AKIA|ASIA)[A-Z0-9]{{16}})\b",
        keywords=("akia", "asia"),
        min_entropy=2.5,
        allow=("EXAMPLE$",),
    ),
    RedactionRule(
        "aws-secret-access-key",
        rf"(?:(?i:secret[ _-]?access[ _-]?key|aws[ _-]?secret(?:[ _-]?key)?)(?:{IS}|\W+?)"
        r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b(?s:.*?)[^\w+/])([A-Za-z0-9+/]{40})(?:[^\w+/=]|$)",
        keywords=(*AWS_SECRET_NAMES, "akia", "asia"),
        allow=("EXAMPLE",),
        require=("[a-z]", "[A-Z]"),
        allow_words=True,
    ),
    RedactionRule(
        "prefixed-token",
        r"(?:GOCSPX-|ya29\.(?:c\.)?|whsec_|tskey-)[\w-]{24,}|bedrock-api-key-[\w+/]{40,}=*",
        keywords=("gocspx-", "ya29.", "whsec_", "tskey-", "bedrock-api-key-"),
        min_entropy=3,
        allow=(PLACEHOLDER,),
    ),
    RedactionRule(
        "prefixed-token",
        # These prefixes also begin ordinary names.
        rf"{TOKEN_START}((?:sk-|hf_|hvs\.|gsk_|xai-)[\w-]{{24,}})",
        keywords=("sk-", "hf_", "hvs.", "gsk_", "xai-"),
        min_entropy=3,
        allow_words=True,
        allow=(PLACEHOLDER,),
        require=("[A-Z0-9]",),
    ),
    RedactionRule(
        "telegram-bot-api-token",
        r"(\d{8,12}:AA[\w-]{32,})",
        keywords=tuple(f"{digit}:aa" for digit in range(10)),
        min_entropy=3,
    ),
    RedactionRule(
        "signed-url",
        r"(?:discord(?:app)?\.com/api/webhooks/\d+/|[?&;](?:sig|X-(?:Amz|Goog)-Signature)="
        r"|hooks\.slack\.com/services/\w+/\w+/)([\w%+/-]{20,}=*)",
        keywords=("/api/webhooks/", "sig=", "-signature=", "hooks.slack.com"),
        min_entropy=3,
        allow_words=True,
    ),
)
