"""Finds the value that is given to a credential's name, in settings, commands, code or prose.

The name says what kind of credential to expect, and the way that the two are joined says how far
to trust that: `DB_PASSWORD=sunshine` is data, while in `password = entered` a word is a variable.
"""

import re
from dataclasses import dataclass
from itertools import product

from crystal_mcp.redact import values
from crystal_mcp.redact.names import TRANSLATIONS, Credential, credential_named
from crystal_mcp.redact.rule import Secret, reads_as_words
from crystal_mcp.redact.values import LINE_END, QUOTE, Value, pattern

_RARE_WORDS = """passw passphrase passcode pswd senha secret credential api_key apikey key-data key1
    key2 sessid sid= sessionid= sessionid" session_cookie securestring sensitive" masterauth token-
    token. kennwort wachtwoord contrasena 密钥 秘钥 令牌""".split()
# The other words are too common to look at unless a value may follow.
_COMMON_WORDS = ("key", "token", "auth", "pass", "pwd", "pw", "psk")
_FOLLOWERS = [*"=:\"'`\\*：\t(>_%&\x1b是为", " =", " :", " ?", " |", " <", "  ", " is ", " '", ' "']
KEYWORDS = (
    *_RARE_WORDS,
    *TRANSLATIONS,
    "token ",
    *map("".join, product(_COMMON_WORDS, _FOLLOWERS)),
    *map("".join, product(("_pat", "salt", "pepper", "creds"), ("=", ":", " =", '"', "'"))),
    *map("".join, product("-_", _COMMON_WORDS, " ")),
    *("bindpw ", "rootpw ", ".token ", "authtoken ", "authkey "),
    *("storepass ", "keypass ", "requirepass"),
)
LONGEST_NAME = 64

_COLOUR = r"(?:(?:\x1b|\\u001b)\[[0-9;]{0,12}m){0,3}"
_SPACE = rf"{_COLOUR}[ \t]{{0,40}}{_COLOUR}"
_CLOSE = rf"{QUOTE}?(?:\[\d{{0,4}}\]|\]|\*\*)?{_SPACE}"
# A line break, real or escaped, with any line number, diff sign and indentation.
_NEXT_LINE = r"(?:\r?\n|\\{1,4}n)(?: {0,8}\d{1,6}(?:→|\t))?[+-]?[ \t]{0,40}"
_TYPE = r"(?:: ?&?(?:'static )?[A-Za-z][\w.\[\]?]{1,30}(?: \| \w{4,9})? | string | As String )"
_WRAPPER = (
    r"(?:(?:Field|Secret\w{0,6}|Some|\[\]byte|String::from|new String|Buffer\.from)"
    rf"\((?:default=)?(?=b?{QUOTE})|\(\s{{1,40}}(?={QUOTE})|&\w{{1,30}} |!!str )?"
)
_JOINT = pattern(
    # ${NAME:-value}
    r"(?P<shell_default>:[-=](?=[^\s}]{1,200}\}))"
    # getenv("NAME") or "value"
    rf"|(?P<default>{QUOTE}?[\])]?(?: (?:\|\||\?\?|\?:|or|\{{) |\.unwrap_or\w{{0,5}}\((?:\|_?\| )?"
    rf"|, (?:[^\n()]{{0,60}}, )?default(?:_?[vV]alue)? ?[=:] ?)(?!`)(?={QUOTE}))"
    # A YAML block, whose first line is the value.
    rf"|(?P<block>: [>|][+-]?{_NEXT_LINE})"
    rf"|(?P<below>{_CLOSE}[:=] ?{_NEXT_LINE}(?=[^\s:=]{{6,200}}=*{LINE_END}))"
    rf"|(?P<comparison>{_CLOSE}[=!]==? ?(?={QUOTE}))"
    rf"|(?P<equals>{_CLOSE}{_TYPE}?(?:=>|\|\|=|[:?\\]?=(?!=)|<-|%3[Dd]|\\u003d){_SPACE}{_WRAPPER})"
    rf"|(?P<colon>{_CLOSE}(?::(?!:)|：|%3[Aa])(?:\*\*)?{_SPACE}{_WRAPPER})"
    rf"|(?P<element>{QUOTE}?>(?:<!\[CDATA\[|\s{{0,40}}<(?:value|string)>"
    r"|(?=[^<\s]{1,200}</))|</key>\s{0,40}<string>)"
    rf"|(?P<argument>(?:{QUOTE}, ?|\(|{QUOTE}\)\.(?:fill|type|send_?[kK]eys)\()(?=b?{QUOTE}))"
    r"|(?P<sentence>(?:(?: is generated)? (?:for|of|on) \S{1,40}"
    r"(?:(?: [\w.-]{1,20}){1,3}?(?=: | is:? ))?)?"
    r"(?: (?:is|was|to):? |(?<=\S): )"
    r"| ?(?:是|(?:改|设|设置)?(?:为|成)(?:了)?)(?::|：)? ?)"
    # An option and its value as two items of a YAML list.
    rf"|(?P<item>{QUOTE}?{_NEXT_LINE}- (?!{QUOTE}?-))"
    rf"|(?P<space>[\"']?[ \t]{{1,40}}(?:(?:\||│)[ \t]{{1,40}})?)"
)
# Matched against reversed text. It stops at an escape: `%3F`, a colour code or `\n`.
_NAME_BACKWARDS = pattern(r"(?:(?!\w[0-9]%|m[0-9;]{0,12}\[(?:\x1b|b100u)|[nrt]\\)[\w./-])*+")
_NAME_FORWARDS = pattern(rf"{'|'.join(TRANSLATIONS)}|密钥|秘钥|令牌|[\w.-]{{0,{LONGEST_NAME}}}")
# The `value` of a record that is named after a credential, before the next record starts.
_RECORD_NAME = pattern(
    rf"(?i)(?:name|key|type|variable|output|id|secret set){QUOTE}?(?: ?[:=] ?| |>){QUOTE}?\Z"
)
_RECORD_OPENING = pattern(rf"{QUOTE}?(?: ?[:=]? ?\{{|:(?=\r?\n)|: true)")
_RECORD_VALUE = pattern(
    rf"(?is)(?:(?!\b(?:parameter|output)?(?:name|key){QUOTE}? ?[:=]|\}}|\n\n|/>).){{0,240}}?"
    rf"(?:\b(?:parameter|output|string)?(?:value|default){QUOTE}?(?: {{0,20}}[:=] ?|>)"
    r"| --(?:value|body)[ =]| -b )"
)

_VALUE_BEFORE_NAME = pattern(
    rf"(?i)[{{-]\s*{QUOTE}?value{QUOTE}?: ?(?=\S+\s*{QUOTE}?(?:name|key){QUOTE}?: ?{QUOTE}?\Z)"
)

_STARTS_LINE = pattern(r"(?:\A|\n|\\n|\d(?:→|\t|:))[ \t+#>*-]*(?:export )?\Z")
_ENDS_LINE = pattern(LINE_END)
_ENDS_CLAUSE = pattern(rf"[.,;!)](?:\s|\Z)|{LINE_END}| (?:and|but|so|for now)\b|，|。|；|！")
_GOES_ON_AS_CODE = pattern(r"[,)]| ?[}\]]| (?:[-+*/%?|&]{1,2}|if|or|and|as) ")
_MORE_WORDS = pattern(rf"(?: [A-Za-z0-9]{{1,20}}!?){{2,11}}(?={LINE_END})")
_IN_SETTINGS = pattern(
    r"(?m)^[ \t\d+]*(?:→)?(?:\[[\w .:-]+\]|(?:db_?)?(?:host|user|username) *= *[\w.@-]+)\r?$"
)
_IN_ENV_FILE = pattern(r"(?m)^[A-Z][A-Z_]+=\S*\r?\n[A-Z][A-Z_]+=|\n[A-Z][A-Z_]+=\S*\r?$")
_IN_NETRC = pattern(r"\b(?:login|user|machine) \S+\s+\Z")
_SETS_VARIABLE = pattern(r"(?:\b(?:ENV|define|setx|setenv|set(?: -\w+)?|export)|[sS]et \S+) +\Z")

_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]+")
_EXPRESSION = re.compile(
    r"[!&*@$:-]{0,2}(?P<root>[A-Za-z_]\w*)(?P<members>(?:(?:[?!]?\.|::|->)[A-Za-z_]\w*)*)"
    r"(?P<call>!?[(\[<].*|[!?])?"
)
_NAMES_CREDENTIAL = re.compile(
    r"(?i:pass(?:w|ph|\b|_)|pwd|(?:\b|_)pw\b|secret|token|hash|cred|key)|Input|Value|Field"
    r"|_(?:input|value|field)"
)
_NAMED_AFTER_CREDENTIAL = re.compile(r"[A-Za-z_]*(?:Password|Key|Secret)[A-Za-z_]*")
_OBJECTS = re.compile(
    r"(?i)self|this|cls|ctx|req|request|config|conf|cfg|settings|process|import|os|env|args|opts"
    r"|options|params|props|state|form|data|body|user|var|local|module|each|values?|e|z|yup|joi"
)
# What stands for a password in code, or is said of one.
_USUAL_WORDS = """again alone always argument ascii await better blank boolean broken buffer bytes
    candidate chosen clear complex config correct default either empty encoded enough entered entry
    equal error false field found given hidden identical input instead known large later legal
    local longer needs never number numeric object option other param plain private prompt public
    random ready requires reset right secure short shorter shown simple small stale stolen string
    strong taken takes there unicode unsafe unset valid value varchar written wrong""".split()
_NOT_A_PASSWORD = re.compile(
    r"(?i)^(?:pass|pwd|secret|hash|crypt|cred|token)[a-z_]*$|^(?:en|de)crypt"
    r"|^(?:[a-z_]*_|new|old|raw|user|db|plain|hashed)(?:pass|passw(?:or)?d|pwd?|secret|hash|token)$"
    rf"|^(?:un|in)?(?:{'|'.join(_USUAL_WORDS)})s?$"
)
_DESCRIPTION = re.compile(r"(?:ed|ing|ly|[ai]ble|ful|less|ous|ive|ary|ory|[ae]nt|ion)$")
_SMALL_WORDS = re.compile(
    r"(?i)\b(?:an?|the|to|of|for|from|in|is|or|and|if|with|that|same|as|password|secret)\b"
)


# In a record from AWS or Terraform these mark the value as secret, whatever its name.
_RECORD_FLAGS = ("SecureString", "sensitive")


def find(data: bytes, position: int) -> list[Secret]:
    """The secret that is given to the name which has a keyword at `position`."""
    if data[position : position + 5] == b"PASS:" and data[position - 1 : position] in b" \n":
        return []  # a test runner's line
    head = _NAME_BACKWARDS.match(data[max(position - LONGEST_NAME, 0) : position][::-1])
    tail = _NAME_FORWARDS.match(data, position)
    assert head and tail  # both may be empty
    start, end = position - head.end(), tail.end()
    name, before = data[start:end].decode(), data[max(start - LONGEST_NAME, 0) : start]
    credential = _credential(name, before)
    if not credential:
        return []
    is_record = _RECORD_NAME.search(before[-20:]) or _RECORD_OPENING.match(data, end)
    joint = _RECORD_VALUE.match(data, end) if is_record else None
    if is_record and not joint:
        joint = _VALUE_BEFORE_NAME.search(data, max(start - 200, 0), start)
    if not joint and name not in _RECORD_FLAGS:
        joint = _JOINT.match(data, end)
    value = values.read(data, joint.end()) if joint else None
    if not joint or not value or len(value.text) < 4:
        return []
    assignment = _Assignment(data, name, before, joint.lastgroup or "record", joint[0], value)
    if credential in (Credential.PASSWORD, Credential.SECRET):
        assignment.take_whole_phrase()
    if not assignment.holds(credential):
        return []
    rule_id = (
        "password" if name in TRANSLATIONS or re.search("(?i)pass|pw", name) else "generic-secret"
    )
    secrets = [Secret(*values.full_span(data, assignment.value), rule_id)]
    # A plan of changes shows the old value and the new one.
    if data.startswith(b'" -> "', value.end):
        new = values.read(data, value.end + len('" -> '))
        secrets += [Secret(new.start, new.end, rule_id)] if new and new.text else []
    return secrets


def _credential(name: str, before: bytes) -> Credential | None:
    if name in _RECORD_FLAGS:
        return Credential.PASSWORD
    if name.lower() in ("key", "token") and before.endswith(b" "):  # as in "API key"
        previous_word = before.split(b" ")[-2].decode(errors="ignore")
        return credential_named(f"{previous_word} {name}".lower())
    return credential_named(name)


@dataclass
class _Assignment:
    data: bytes
    name: str
    before: bytes
    form: str
    """The group of `_JOINT` that joins the name to the value, or "record"."""
    joint: bytes
    value: Value

    def holds(self, credential: Credential) -> bool:
        text = self.value.text
        if self.joint == b":" and self._is_part_of_an_address():
            return False
        if self.joint == b"(" and not credential_named(self.name.rpartition(".")[2]):
            return False  # as in `password.encode("latin1")`
        if self.form == "item" and not self.name.startswith("--"):
            return False
        if self.form == "space" and self.name in ("pass", "passwd"):
            return False
        if self.joint == b"=" and self._next() == "`" and self.value.is_quoted and " " in text:
            return False  # a command that prints it
        if self._is_variable() and credential is Credential.SECRET:
            credential = Credential.PASSWORD
        if credential in (Credential.PASSWORD, Credential.SECRET) and not self._may_be_words():
            credential = Credential.TYPED
        if self.form in ("space", "sentence", "argument") and credential is Credential.KEY:
            return False
        return values.could_be(credential, text) and (self.value.is_quoted or not self._is_code())

    def take_whole_phrase(self) -> None:
        """A bare value has spaces in it if plain words fill the rest of a line of settings."""
        value = self.value
        if value.is_quoted or not value.text.isalpha() or not _STARTS_LINE.search(self.before):
            return
        more = _MORE_WORDS.match(self.data, value.end)
        if not more:
            return
        phrase = value.text + more[0].decode()
        is_app_password = re.fullmatch(r"(?:[a-z]{4} ?){4}", phrase)
        if self.joint == b"=":  # outside an env file, a command follows the first word
            is_phrase = bool(_IN_ENV_FILE.search(self._surroundings()))
        else:
            is_phrase = self.form in ("colon", "block") and phrase.count(" ") > 2
        if is_app_password or (is_phrase and not _SMALL_WORDS.search(phrase)):
            self.value = Value(value.start, more.end(), phrase, is_quoted=True)

    def _is_variable(self) -> bool:
        """Whether it sets an environment variable or an option, where everything is data."""
        if self.form == "space":
            is_option = self.name.startswith("-") and not self.value.text.startswith("-")
            return is_option or bool(_SETS_VARIABLE.search(self.before))
        is_setting = self.value.is_quoted or _ENDS_LINE.match(self.data, self.value.end)
        is_yaml = self.joint == b": " and bool(is_setting)
        is_tight = self.joint == b"=" or is_yaml or self.form == "shell_default"
        return is_tight and bool(_VARIABLE.fullmatch(self.name) or self.name.startswith("-"))

    def _is_part_of_an_address(self) -> bool:
        """As in an ARN, or a line from grep."""
        return self.before.endswith(b":") or bool(re.match(r"\d+[:-]", self.value.text))

    def _may_be_words(self) -> bool:
        """Whether a value here is a password even if it is a plain word or a phrase."""
        text = self.value.text
        if self.form in ("below", "item"):
            return False
        if self.form == "argument":  # it may as well be the next name in a list
            is_setter = self.joint == b"(" and re.search(r"(?:^|\.)(?:[sS]et|with)", self.name)
            is_default = self.before.endswith((b'("', b"('")) and _VARIABLE.fullmatch(self.name)
            return bool(is_setter or is_default) and not _VARIABLE.fullmatch(text)
        if self.value.is_quoted:
            is_name = _VARIABLE.fullmatch(text) and "_" in text
            is_message_key = "." in text and text.islower() and "password" in text
            if is_name or (is_message_key and not self._is_variable()):
                return False
            if self.form == "space":
                return self._is_variable()
            return self.form != "comparison" and not (
                self.form == "sentence" and "`" in self._next()
            )
        if self._is_variable() and self.form != "space":
            return True
        if len(text) < 5 or _NOT_A_PASSWORD.search(text):
            return False
        return self._is_where_a_bare_word_is_data()

    def _is_where_a_bare_word_is_data(self) -> bool:
        text, end = self.value.text, self.value.end
        ends_line = bool(_ENDS_LINE.match(self.data, end))
        is_spoken = not self.name.isascii() or self.before.endswith((b"my ", b"the ", b"our "))
        if self.form == "sentence" or (self.form == "colon" and is_spoken):
            is_said = self.joint != b" to " and not _DESCRIPTION.search(text)
            is_word = text.isalpha() or text.isdigit()
            return is_said and is_word and bool(_ENDS_CLAUSE.match(self.data, end))
        match self.form:
            case "space" if self._is_variable():
                return not _DESCRIPTION.search(text) and not text.isupper()
            case "space":
                return bool(_IN_NETRC.search(self.before)) or self.name == "requirepass"
            case "equals" if b" " in self.joint:
                return ends_line and self._is_in_settings()
            case "equals":
                return not _GOES_ON_AS_CODE.match(self.data, end)
            case "colon":
                return ends_line and self.joint != b":" and bool(_STARTS_LINE.search(self.before))
        return True

    def _is_code(self) -> bool:
        """Whether a bare value is a name or an expression."""
        text = self.value.text
        if re.match(r"![A-Za-z][a-z]+(?:[A-Z][a-z]+)*$|![01](?:,|$)|[(\[{].*[(\[{,:]$", text):
            return True  # a YAML tag, minified JavaScript, or the start of a structure
        is_spaced = self.form == "equals" and b" " in self.joint and not self._is_in_settings()
        if is_spaced and text.startswith(("(", "[", "{")):
            return True
        expression = _EXPRESSION.fullmatch(text)
        if not expression:
            return is_spaced and bool(re.fullmatch(r"[a-z_.]+(?:[*+/%-][a-z_.]+|[*+/%-]\d)+", text))
        root, members, call = expression.group("root", "members", "call")
        if not self._is_variable() and _NAMED_AFTER_CREDENTIAL.fullmatch(text):
            return True
        if values.is_more_than_words(root) and not reads_as_words(root.encode()):
            return False
        if call and len(call) > 1 and re.match(r"!?[(\[<]", call):
            is_closed = call[-1] in ")]>" or self._next() in ("'", '"', "\\", "`", ",")
            is_open = not self._is_variable() and not _ENDS_LINE.match(self.data, self.value.end)
            return is_closed or is_open or bool(re.search(r"_|[)\]][.!?]", text))
        if call in ("(", "[", "!("):
            return True
        if members and _OBJECTS.fullmatch(root):
            return True
        if self._is_variable():
            return bool(re.fullmatch(r"[A-Z]+_[A-Z_]+|SecretStr|bytes|\w+\.[A-Z_]{4,}", text))
        if not members and values.is_more_than_words(text):
            return False
        is_compound = members or "_" in text or re.search("[a-z][A-Z]", text)
        goes_on = _GOES_ON_AS_CODE.match(self.data, self.value.end) or self._next() == ";"
        is_named_so = _NAMES_CREDENTIAL.search(text)
        return bool(is_compound and (is_spaced or is_named_so or (members and goes_on)))

    def _is_in_settings(self) -> bool:
        return bool(_IN_SETTINGS.search(self._surroundings()))

    def _surroundings(self) -> bytes:
        return self.data[max(self.value.start - 200, 0) : self.value.end + 100]

    def _next(self) -> str:
        return self.data[self.value.end : self.value.end + 1].decode("latin-1")
