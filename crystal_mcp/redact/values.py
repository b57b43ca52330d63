"""Reads a value, and tells data from what only stands for it: code, a reference or a label."""

import re
from typing import NamedTuple

from crystal_mcp.redact.names import Credential
from crystal_mcp.redact.own_rules import PLACEHOLDER, TEMPLATE
from crystal_mcp.redact.rule import entropy, reads_as_words

QUOTE = r"""(?:\\{0,7}["'`]|%2[27]|&quot;|&#3[49];|\\u0022)"""
LINE_END = r"[ \t]{0,40}(?:[\r\n]|\\{1,4}[rn]|\Z|(?<= )#|\x1b)"
LONGEST_JUDGED = 256
"""Of a bare value only so much is read before deciding, which keeps the time linear."""


def pattern(source: str) -> re.Pattern[bytes]:
    return re.compile(source.encode())


_QUOTED = pattern(rf"[bur@NL]?(?:\"\"(?=\"\w))?({QUOTE})((?:(?!\1)(?:\\.|.)){{0,8192}}+)\1")
# Up to a space or a quote, or to the next field of a query or a connection string. Accented
# letters belong to it, and Chinese text after it does not.
_BARE_CHARACTER = (
    r"(?![;&,][A-Za-z_][\w .]{1,30}=|&[a-z]=|</|&quot;|%26|&&)"
    r"(?:[!#-&(-\[\]-_a-~]|[\xc3-\xd3][\x80-\xbf]|(?<=\w)'(?=\w\w))"
)
_BARE = pattern(rf"{QUOTE}?((?:{_BARE_CHARACTER}){{1,{LONGEST_JUDGED}}})")
_REST_OF_BARE = pattern(rf"(?:{_BARE_CHARACTER})*+")

_STAND_IN = re.compile(
    rf"(?i:{PLACEHOLDER.removeprefix('(?i)')})|{TEMPLATE}"
    # Paths, and addresses in a secret store.
    r"|^(?:~|\.{1,2})/|^/(?:[a-z][a-z\d_.-]*|Users)(?:/[\w./-]*)?$|^[A-Z]:\\|^[a-z][a-z+]*://"
    r"|^(?:arn|vault|ssm|env|file|secret|ref|keyring|classpath|os\.environ)[:/+]|^ENC[\[(]"
    r"|(?:^|/)secrets?/|^[\w./-]+\.(?:txt|json|ya?ml|pem|key|env|py|[jt]sx?|html|png|svg|md)$"
    # Public ids, hashes of passwords and the types of keys.
    r"|^(?:(?:srv)?toolu|msg|req|call|pk_live|pk_test|phc)_|^sha\d+[-:]|^\$(?:2[aby]|argon2)"
    r"|(?:Private|Public|Secret)Key"
    # Validation rules, regular expressions, selectors and versions.
    r"|^[a-z_]+(?::[\w,.]+)?(?:[|,][a-z_]+(?:[:=][\w,.]+)?)+$|^(?:min|max)[:=]\d+$"
    r"|^/?\^.*\$/?$|\(\?[=:!i]|\[(?:a-z|A-Z|0-9|\^)|\\[dwsS][+*{]|\.[*+]\)"
    r"|^[#.][a-z]+(?:[A-Z][a-z]+|[_-]+[a-z]+)*$|^[a-z]*\[[\w-]+=|^//\w+\[|^v-[a-z]+[=:]"
    r"|^(?:input|form|div)[#.][a-z_-]+$|^[#.][a-z-]+ |^(?:fa[sr]?|mdi|bi|icon)[ -][a-z -]+$"
    # YAML aliases, column types and the scripts of a package.
    r"|^[*&][a-z_-]+$|^(?i:n?(?:var)?char)\(|^(?:npm|pnpm|yarn|node|python3?) "
    r"|^[~^<>=]*v?\d+\.\d+(?:\.[\dx]+(?:-[\w.]+)?)?$|^\d{4}-\d\d-\d\d"
    r"|^(?:\\x\w\w|\\[nrt0])+$|^(?:string|str|value)\??$"
    # The code between two strings, as in `"password=" + typed + "&"`.
    r"|^[\s,)\]]|\s$|^[+.].*[+.]$|^[;}>]\s"
)
_LABEL = re.compile(
    r"(?i)^(?:passwort|kennwort|senha|wachtwoord|salasana|parola|heslo|adgangskode|passord|clave"
    r"|contrasena|lozinka|geslo|sifre|hidden|masked|invalid|missing|unset|text|sensitive|nullable"
    r"|filtered|secure|encrypted|hashed|include|omit|same-origin|write.?only"
    r"|lock|[bs]crypt|md5|scram-sha-256):?$|mot de passe|palavra.passe|kata sandi|contraseña"
    r"|(?:pass|kenn)wort | (?:pass|kenn)wort|[ ].*[.:?]$"
    r"|^(?=.* ).*\b(?:at least|can(?:'t|not)|characters?|choose|confirm|do(?:es)?n't|enter|error"
    r"|failed|forgot|incorrect|invalid|missing|must|not|optional|please|repeat|required"
    r"|retype|should|string|too|used?|wrong|your)\b"
    r"|^(?:\S+ ){0,2}passwords?(?: \S+)?$|^(?:the|an?) .*password"
)
# Words that have a digit in them without being anybody's password.
_TECHNICAL = re.compile(
    r"(?i)md5|sha-?\d+|base\d\d|b64|utf-?\d+|oauth2|argon2(?:id?)?|pbkdf2|aes-?\d+|[hre]s256|x509"
    r"|ed25519|(?:u?int|bytes|rfc)\d+|^s3(?=[a-z]{4,}$)(?!cr)|(?<=^[a-z]{4})2(?=[a-z]{4}$)"
    r"|(?<![a-z0-9])(?:v\d|s3|ec2|k8s|i18n|2fa|u8)(?![a-z0-9])"
)
_NUMBERED_NAME = re.compile(
    r"(?i)(?:[a-z]+_)*(?:\w*(?:password|passwd|pwd)|pass|pw|secret|token|key|value|val|arg|param"
    r"|input|field|str|string|text|hash|line|row|col|data|user|var|tmp)_?\d\Z"
)
_NAME_OF_WORDS = re.compile(r"[a-z]+\d?(?:[_./:-]+(?:[a-z]+\d?|\d{1,2}))+")
_RANDOM = re.compile(r"(?:\w+:)?[\w+/-][\w+/.~|%-]{10,}[\w+/-]=*")


class Value(NamedTuple):
    start: int
    end: int
    text: str
    is_quoted: bool


def read(data: bytes, start: int) -> Value | None:
    """The string literal or the bare word that starts there."""
    quoted = _QUOTED.match(data, start)
    if quoted:
        return Value(*quoted.span(2), quoted[2].decode(errors="replace"), is_quoted=True)
    bare = _BARE.match(data, start)
    if not bare:
        return None
    word = bare[1].rstrip(b",;.:")
    for opening, closing in b"()", b"[]", b"{}", b"()":
        if closing in word and word.count(closing) > word.count(opening):
            word = word.rstrip(bytes([closing]) + b",;.")
    return Value(bare.start(1), bare.start(1) + len(word), word.decode(), is_quoted=False)


def full_span(data: bytes, value: Value) -> tuple[int, int]:
    """With the part of a long bare value that `read` left out."""
    is_cut = not value.is_quoted and len(value.text) > LONGEST_JUDGED - 8
    rest = _REST_OF_BARE.match(data, value.end) if is_cut else None
    return value.start, rest.end() if rest else value.end


def could_be(credential: Credential, text: str) -> bool:
    """Whether a piece of data is the credential itself, and fits its kind."""
    text = text[:LONGEST_JUDGED]
    match credential:
        case Credential.PASSWORD:
            fits = len(text) >= 4 and not _is_label(text)
        case Credential.SECRET:
            fits = len(text) >= 6 and not _is_label(text) and not _NAME_OF_WORDS.fullmatch(text)
        case Credential.TYPED:
            fits = is_more_than_words(text)
        case Credential.TOKEN:
            fits = _is_random(text, bits=2.5)
        case Credential.KEY:
            required = "[a-z]", "[A-Z]", "[0-9]", "[A-Za-z0-9+/]{20}"
            fits = _is_random(text, bits=3.5) and all(re.search(part, text) for part in required)
    return fits and not is_stand_in(text)


def is_stand_in(text: str) -> bool:
    return bool(_STAND_IN.search(text[:LONGEST_JUDGED]))


def is_more_than_words(text: str) -> bool:
    """Whether it has the digits, symbols or odd capitals that set a password apart from a name."""
    if len(text) < 6 or " " in text or _NUMBERED_NAME.match(text) or _NAME_OF_WORDS.fullmatch(text):
        return False
    rest = _TECHNICAL.sub("", text)
    if not re.search("[A-Za-z].*[A-Za-z]", rest):
        return False
    if re.search(r"\d|[A-Za-z][!@#$%^&*+?]+[A-Za-z]", rest):
        return True
    has_odd_capitals = re.search("[a-z][A-Z]|[A-Z]{2}[a-z]", rest)
    return bool(has_odd_capitals) and len(rest) >= 8 and not reads_as_words(rest.encode())


def _is_label(text: str) -> bool:
    is_translation = not text.isascii() and not re.search(r"[\d!@#$%^&*]", text)
    return is_translation or bool(_LABEL.search(text))


def _is_random(text: str, bits: float) -> bool:
    if not _RANDOM.fullmatch(text) or _NAME_OF_WORDS.fullmatch(_TECHNICAL.sub("x", text)):
        return False
    return entropy(text.encode()) >= bits and not reads_as_words(text.encode())
