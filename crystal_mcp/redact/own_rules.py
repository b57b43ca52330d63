"""Rules for secrets known by their surroundings, and for tokens that Betterleaks lacks."""

import sys
from itertools import product

from crystal_mcp.redact.rule import Rule

# `\b` alone misses a token that follows `\n` in JSON, `%3D` in a URL or a terminal colour code.
TOKEN_START = r"(?:\b|\\[nrt]|%[23][0-9A-D]|\[[0-9;]*m)"

QUOTE = r"""(?:\\*["'`])"""
# With any escaped line break, diff sign or line number.
NEXT_LINE = r"(?:[\s+-]|\\+[rn]|\d+[→\t])+"
ASSIGN = (
    rf"(?:(?:{QUOTE}\]?|\*\*)?[ \t]*(?:=>|:=|\?=|[:=：]|: ?(?:str|string) ?=)(?:\*\* )?[ \t]*"
    rf"|{QUOTE}?{NEXT_LINE}value[:=] ?)"
)
IS = r"(?: is:? | ?[是为][:：]? ?)"
# A bare value ends at a space, less any punctuation, or at the next `&name=` or `;Name=`.
BARE_VALUE = (
    r"""([!#-&*+\--9?-Z^_a-z~][!#-&(-\[\]-_a-~]{3,}?)"""
    r"""(?:[,;.:)\]}]*(?:[\s"'`\\]|[^ -~]|$)|[;&,][A-Za-z_][A-Za-z_ ]+=)"""
)
QUOTED_VALUE = (
    r"""(?:"((?:[^"\\\n]|\\.){4,})"|'((?:[^'\\\n]|\\.){4,})'"""
    r"""|\\+"([^"\\\n]{4,})\\|`([^`\s]{4,})`)"""
)
OPTIONS = r"(?:[^\n|;&]*? )??"
RANDOM_VALUE = rf"(?:b?{QUOTE})?([\w+/-][\w+/.~|-]{{10,}}[\w+/-]=*)\.*(?:[^\w+/.~|(=-]|$)"

PASSWORD = r"(?:pass(?:word|wd|phrase)|(?:\b|_)pwd|[_.-]pass|[_-]pw|密码|口令)"
STAGE = r"(?:_(?:\d+|base|prod|production|staging|dev|test|live|old|new|value)|-data)?"
CREDENTIAL = (
    r"(?:secret|token|credentials?|auth|密钥|秘钥|令牌|(?-i:[A-Z0-9]_KEY)"
    r"|(?:api|access|account|app|auth|client|encryption|license|master|private|secret|signing"
    r"|subscription)[ _-]?key)"
)

TEMPLATE = (
    r"^\$(?:[{(]|[A-Z_][A-Z0-9_]*$|[a-z_]+(?:[A-Z][a-z]+)*$|\d$|env:)|\$\{\w.*\}|\{\{.*\}\}"
    r"|^[#%]?\{.*\}$|^[#%]?\{[\w.]+[\[(]?$|^<.*>$|^\[.*\]$|^%\w+%$"
    r"|^(?:%(?:\(\w+\))?[a-z]:?)+$"
)
PLACEHOLDER = (
    r"(?i)^[*x.•_#-]+$|\*{4}|x{6}|\.{3}|…|redacted|placeholder|example|(?:^|[_-])your[_ -]"
    r"|^(?:[a-z]+[_ -])*(?:pass(?:word|wd|phrase)?|pwd|secret|token|key)(?:[_ -][a-z]+)*:? ?$"
    r"|^(?:true|false|null|none|undefined|string|required|optional|change[_-]?me)$"
)
PATH = r"^(?:~|\.{1,2})/|^/(?:[a-z][\w.-]*|Users)(?:/|$)[\w./-]*$|^https?://"
CODE = (
    r"^[&*]?[A-Za-z_]+\d*(?:(?:\??\.|::|->)[A-Za-z_]\w*)+(?:[(\[].*|!)?$"
    r"|^[A-Za-z_]+(?:32|64|256)?[(\[<](?:[\w.,=(\[<>\])]*)$|^![01][,}]"
)
PUBLIC_ID = r"^(?:(?:srv)?toolu|msg|req|call|pk_live|pk_test|phc)_|^sha\d+-"
KEY_TYPE = r"(?:Private|Public|Secret)Key"
PUBLIC_NAME = (
    r"(?i)(?:pub|public|publishable|cache|idempotency|primary|foreign|partition|sort|row|object"
    r"|page|next|continuation|sync|gpg|host|publickey)[ _-]?(?:key|token)\W*$"
)
NOT_A_VALUE = (TEMPLATE, PLACEHOLDER, PATH)

PLAIN_WORD = r"((?-i:[A-Za-z][a-z]{4,}))"
LINE_END = r"[ \t]*(?:[\r\n]|\\+[rn]|$| #)"
# What stands for a password in code, or is said of one.
NOT_A_PASSWORD = (
    r"(?i)^(?:pass|pwd|secret|hash|crypt|cred|token)|^(?:en|de)crypt"
    r"|(?:pass|passw(?:or)?d|pwd|secret|hash|token)$|^(?:un|in)?(?:"
    + "|".join(
        """again alone always ascii better blank boolean broken buffer bytes chosen clear complex
        config correct default either empty encoded enough entry equal error false field found
        given hidden identical input known large later legal local longer never number numeric
        object option other param plain private prompt public random ready reset right secure
        short shorter shown simple small stale stolen string strong taken there unicode unsafe
        unset valid value varchar written wrong""".split()
    )
    + ")s?$"
)
DESCRIPTION = r"(?:ed|ing|ly|[ai]ble|ful|less|ous|ive|ary|ory|[ae]nt|ion)$"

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
NO_ARMOUR = r"(?:-{0,3}[^-])"


def _assigned(*names: str) -> tuple[str, ...]:
    """Keywords for names too common to search near unless a value may follow."""
    followers = ("=", ":", " =", " :", " ?=", "  ", "\t", '"', "'", "`", "\\", "*", "：", "\n")
    return tuple(map("".join, product(names, (*followers, " is", "是", " 是", "为", " 为"))))


PASSWORD_KEYWORDS = (
    *("passw", "passphrase", "密码", "口令"),
    *_assigned("pwd", "_pw", "-pw", "_pass", ".pass", "-pass"),
)
CREDENTIAL_KEYWORDS = (
    *("secret", "credential", "api_key", "apikey", "api key", "密钥", "秘钥", "令牌"),
    *("key-data", "api-key ", "-token "),
    *_assigned("key", "token", "auth"),
)

OWN_RULES = (
    Rule(
        "private-key",
        # A whole block, one cut off before its end, and one whose start is missing.
        rf"{PEM_BEGIN}{NO_ARMOUR}*?{PEM_LINE}{NO_ARMOUR}*{PEM_END}"
        rf"|{PEM_BEGIN}(?:(?:{PEM_GAP}| ?){PEM_LINE})+(?:(?:{PEM_BREAK}| ){PEM_CUT_LINE})?"
        rf"|{PEM_BEGIN}{PEM_GAP}[A-Za-z0-9+/]{{16,}}"
        rf"|(?:{PEM_LINE}{PEM_BREAK})+(?:{PEM_LAST_LINE}{PEM_BREAK})?{PEM_END}",
        keywords=("private key-", "private key -", "private key block-"),
        reach=sys.maxsize // 2,
    ),
    Rule(
        "url-password",
        r"""(?::|:\\)/\\?/[^\s/:"'`\[]*:(?:([^\s/"`]+)|([^\s@"'`]+))@[\w\[${<%/]""",
        keywords=("://", ":\\/\\/"),
        allow=(TEMPLATE, r"^\d+[/?#,\\]", r"(?i)^(?:[*x.]+|pass(?:word|wd)?|pwd)$"),
    ),
    Rule(
        "authorization-header",
        rf"(?i)(?:authorization(?:{ASSIGN}|{QUOTE}, ?){QUOTE}?(?:[a-z-]+ )?|bearer )"
        r"([\w+/-][\w+/.~|:%-]{6,}[\w+/-]={0,2})(?:[^\w(]|$)",
        keywords=("authorization", "bearer "),
        min_entropy=2.5,
        allow_words=True,
        allow=(PLACEHOLDER,),
    ),
    Rule(
        "command-password",
        r"""curl (?:.|\\\n)*?\B(?:-u ?|--user[ =])["']?[^\s:"']*:([^\s"'`]{4,})"""
        rf"|(?:(?:mysql|mariadb)[a-z]* {OPTIONS}-p|sshpass -p ?|--password[ =]"
        rf"|redis-cli {OPTIONS}-a |docker login {OPTIONS}-p )(?:{QUOTED_VALUE}|{BARE_VALUE})",
        keywords=(
            *("curl ", "mysql", "mariadb", "sshpass", "--password ", "--password="),
            *("redis-cli ", "docker login "),
        ),
        reach=400,
        allow=(*NOT_A_VALUE, r"^-|^(?:flag|option|argument)$"),
    ),
    Rule(
        "aws-access-token",
        rf"{TOKEN_START}((?:AKIA|ASIA)[A-Z0-9]{{16}})\b",
        keywords=("akia", "asia"),
        min_entropy=2.5,
        allow=("EXAMPLE$",),
    ),
    Rule(
        "aws-secret-access-key",
        rf"(?:(?i:secret[ _-]?access[ _-]?key|aws[ _-]?secret(?:[ _-]?key)?)(?:{IS}|\W+?)"
        r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b(?s:.*?)[^\w+/])([A-Za-z0-9+/]{40})(?:[^\w+/=]|$)",
        keywords=("secret", "akia", "asia"),
        allow=("EXAMPLE",),
        require=("[a-z]", "[A-Z]"),
        allow_words=True,
    ),
    Rule(
        "prefixed-token",
        r"(?:GOCSPX-|ya29\.(?:c\.)?|whsec_|tskey-)[\w-]{24,}|bedrock-api-key-[\w+/]{40,}=*",
        keywords=("gocspx-", "ya29.", "whsec_", "tskey-", "bedrock-api-key-"),
        min_entropy=3,
        allow=(PLACEHOLDER,),
    ),
    Rule(
        "prefixed-token",
        # These prefixes also begin ordinary names.
        rf"{TOKEN_START}((?:sk-|hf_|hvs\.|gsk_|xai-)[\w-]{{24,}})",
        keywords=("sk-", "hf_", "hvs.", "gsk_", "xai-"),
        min_entropy=3,
        allow_words=True,
        allow=(PLACEHOLDER,),
        require=("[A-Z0-9]",),
    ),
    Rule(
        "telegram-bot-api-token",
        r"(\d{8,12}:AA[\w-]{32,})",
        keywords=tuple(f"{digit}:aa" for digit in range(10)),
        min_entropy=3,
    ),
    Rule(
        "signed-url",
        r"(?:discord(?:app)?\.com/api/webhooks/\d+/|[?&;](?:sig|X-(?:Amz|Goog)-Signature)="
        r"|hooks\.slack\.com/services/\w+/\w+/)([\w%+/-]{20,}=*)",
        keywords=("/api/webhooks/", "sig=", "-signature=", "hooks.slack.com"),
        min_entropy=3,
        allow_words=True,
    ),
    Rule(
        "password",
        rf"(?i){PASSWORD}{STAGE}(?:{ASSIGN}|{IS})[bu]?{QUOTED_VALUE}",
        keywords=PASSWORD_KEYWORDS,
        # Also labels in a form, and the code between two strings in `"password=" + x + "`.
        allow=(*NOT_A_VALUE, r"^[\s,)]|\s$", r"^[A-Z][a-z]+ [a-z]+|(?i) password|password |密码"),
    ),
    Rule(
        "password",
        # In an environment variable even a plain word is a value.
        rf"(?:PASS(?:WORD|WD|PHRASE)|_PASS|_PWD|SECRET|SECRET_KEY)(?:=|: ){BARE_VALUE}",
        keywords=("passw", "passphrase", "secret", "_pass=", "_pass:", "_pwd=", "_pwd:"),
        allow=(*NOT_A_VALUE, CODE, r"^(?:[A-Z]+_[A-Z_]+|SecretStr|bytes)$"),
    ),
    Rule(
        "password",
        # Elsewhere a plain word is a variable or a type, so it takes a digit, a symbol or odd case.
        rf"(?i){PASSWORD}{STAGE}(?:(?:{ASSIGN}|{IS}){BARE_VALUE}|>([^\s<]+)</)",
        keywords=PASSWORD_KEYWORDS,
        allow=(
            *NOT_A_VALUE,
            CODE,
            r"(?i)^[a-z_]*(?:passw(?:or)?d|pwd|pass)\d?$|^[&*@]?\w+\W?\)",
        ),
        require=(r"\d|[A-Za-z][!@#$%^&*+?]+[A-Za-z]|[a-z][A-Z][a-z]?[A-Z].*[a-z]", r"^.{6}"),
    ),
    Rule(
        "password",
        r"(?i)(?:(?:create|alter) (?:user|role)|grant) [^;]*?"
        r"\b(?:identified (?:with \w+ )?by|password) '([^'\n]{4,})'",
        keywords=("identified by", "identified with", " password '"),
        allow=NOT_A_VALUE,
    ),
    Rule(
        "password",
        # A plain word is a value where code would have gone on with a comma or a bracket: alone
        # on a line of settings, or in a connection string or `.netrc`.
        rf"(?im)(?:^|\\n|\d[→\t])[ \t+-]*(?:[\w.-]*{PASSWORD}: +|[\w-]*{PASSWORD} = )"
        rf"{PLAIN_WORD}{LINE_END}"
        rf"""|{PASSWORD}={PLAIN_WORD}(?:[;& ]\w[\w ]*=|;?["']|;?{LINE_END})"""
        rf"|<password>{PLAIN_WORD}</|{PASSWORD}{NEXT_LINE}value: {PLAIN_WORD}{LINE_END}"
        rf"|\blogin \S+\s+password {PLAIN_WORD}{LINE_END}"
        rf"|(?:密码|口令) ?[是为:：][:：]? ?{PLAIN_WORD}(?:[，。；！]|{LINE_END})",
        keywords=PASSWORD_KEYWORDS,
        allow=(*NOT_A_VALUE, NOT_A_PASSWORD),
    ),
    Rule(
        "password",
        # In a sentence it must end the clause.
        rf"(?i)\b(?:password(?: for \S+)? is:?|(?:my|the|our) password:) {PLAIN_WORD}"
        rf"(?:[.,;!)](?:\s|$)|{LINE_END}| (?:and|but|so|for now)\b)",
        keywords=("password is", "password for ", " password:"),
        allow=(*NOT_A_VALUE, NOT_A_PASSWORD, DESCRIPTION),
    ),
    Rule(
        "generic-secret",
        rf"(?i)(?:(?:{CREDENTIAL}|{PASSWORD}){STAGE}(?:{ASSIGN}|{IS})"
        rf"|(?:--(?:[a-z]+-)*(?:token|secret|api-key)|password) ){RANDOM_VALUE}",
        keywords=(*CREDENTIAL_KEYWORDS, *PASSWORD_KEYWORDS),
        min_entropy=2.5,
        allow_words=True,
        allow=(*NOT_A_VALUE, PUBLIC_ID, KEY_TYPE),
        allow_after=(PUBLIC_NAME,),
    ),
    Rule(
        "generic-secret",
        # Signing secrets are often typed by a person, or drawn from every symbol as in Django.
        rf"(?i)secret(?:[_-]?key)?{STAGE}{ASSIGN}b?{QUOTED_VALUE}",
        keywords=("secret",),
        allow=(*NOT_A_VALUE, r"\s", r"^[a-z0-9]{1,12}(?:[/:.-][a-z0-9]{1,12})+$"),
        require=(r"\d", r"^.{8}"),
    ),
    Rule(
        "generic-secret",
        # Most things called a key index something, so hashes and UUIDs do not count here.
        rf"(?i)key{ASSIGN}{RANDOM_VALUE}",
        keywords=_assigned("key"),
        min_entropy=3.5,
        allow_words=True,
        allow=(*NOT_A_VALUE, PUBLIC_ID, KEY_TYPE),
        allow_after=(PUBLIC_NAME,),
        require=("[a-z]", "[A-Z]", "[0-9]", "[A-Za-z0-9+/]{20}"),
    ),
)
