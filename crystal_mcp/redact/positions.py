"""Finds passwords that have no name, by their place in a command, a call, a file or a sentence."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from crystal_mcp.redact import values
from crystal_mcp.redact.names import Credential, credential_named
from crystal_mcp.redact.rule import Secret
from crystal_mcp.redact.values import LINE_END, QUOTE, Value

# The rest of the same command, which may go on after a backslash.
_OPTIONS = r"""(?:\\\r?\n|[^\n|;&]|(?<=\S)[;&](?=[^\s&])){0,400}?[ \t]"""
_WORD = r"[^\s|;&]{1,200} +"
_ARGUMENT = r"[^,()\n]{1,120}, ?"
_USER = rf"{QUOTE}?[^\s:\"']{{0,100}}"
_MIXED = r"(?=[^\s'\"]{0,60}[A-Z])(?=[^\s'\"]{0,60}\d)[^\s'\"/:.]{8,200}+(?![/:.])"
_ECHO = r"(?:echo(?: -[ne]{1,2})?|printf(?: ['\"]?%s(?:\\n)?['\"]?)?) "
_READS_PASSWORD = (
    r"(?:--password-stdin|--with-token|--passphrase-fd|sudo -\w?S|\bpasswd |kinit|cryptsetup"
    r"|secrets? (?:create|put|set|versions add))"
)
# Options of `find`, `rsync` and `docker`, in a command that only mentions one of the tools.
_OTHER_OPTION = re.compile(rb" -p(?:rint[0f]?|erm|rune|ath|rogress)\Z| -u \d+:\d+\Z")
_PORTS = re.compile(r"(?:[\d.]+:)?\d{2,5}(?::\d{2,5})?(?:/\w+)?")

NAMED_AFTERWARDS = (
    *map(" ".join, product((" as", " is", " for"), ("the", "my", "your", "our"))),
    *(" as pass", " as token", " as api", "作为密码", "是密码"),
)
_NAME_AFTERWARDS = values.pattern(
    r" (?:as|is|for) (?:(?:the|my|your|our) )?"
    r"((?:\w{1,20} ){0,2}?(?:pass(?:word|phrase|code)|secret|token|key))"
    r"(?=[^\w -]|\Z| (?:for|and|to|when|on|in|of|if|there|here|now)\b)|(?:作为|是)(密码)"
)
# Matched against reversed text.
_WORD_BACKWARDS = values.pattern(r" ?[\"'`]?([!#-&(-_a-~]{6,200}+)")


@dataclass(frozen=True)
class Position:
    keywords: tuple[str, ...]
    lead: str
    """What lies between the start of a keyword and the password. If the password is only a
    part of a word, as in `user/password@host`, this goes on to match it as group 1."""
    credential: Credential = Credential.PASSWORD
    rule_id: str = "command-password"

    @cached_property
    def _lead(self) -> re.Pattern[bytes]:
        return values.pattern(self.lead)

    def find(self, data: bytes, position: int) -> list[Secret]:
        lead = self._lead.match(data, position)
        if not lead:
            return []
        if lead.lastindex:
            text = lead[1].decode(errors="replace")
            value: Value | None = Value(*lead.span(1), text, is_quoted=True)
        else:
            value = values.read(data, lead.end())
        if not value or value.text.startswith("-"):
            return []
        # In `ssh mysql -p2222` the tool's name is only that of a host.
        may_be_port = lead[0].endswith((b"-p", b"-p ")) and b" -u" not in lead[0]
        if may_be_port and _PORTS.fullmatch(value.text):
            return []
        if _OTHER_OPTION.search(data[position : value.end]):
            return []
        if not values.could_be(self.credential, value.text):
            return []
        return [Secret(*values.full_span(data, value), self.rule_id)]


def named_afterwards(data: bytes, position: int) -> list[Secret]:
    """As in "use X as the password". A plain word there is as likely to be a description."""
    name = _NAME_AFTERWARDS.match(data, position)
    credential = name and credential_named((name[1] or name[2]).decode())
    if not credential:
        return []
    word = _WORD_BACKWARDS.match(data[max(position - 210, 0) : position][::-1])
    if not word:
        return []
    start, end = position - word.end(1), position - word.start(1)
    text = data[start:end].decode()
    if credential in (Credential.PASSWORD, Credential.SECRET):
        credential = Credential.TYPED
    is_code = re.search(r"[(\[=]\S|^-|^[A-Z_\d]+$|\w\.[a-z_]{2}|^1Password$", text)
    if is_code or not values.could_be(credential, text):
        return []
    return [Secret(start, end, "password")]


def _option(tools: str, option: str) -> Position:
    """`tools` are the starts of their names, so `mongo` also stands for `mongodump`."""
    return Position(
        tuple(tools.split(",")),
        rf"(?:\b|(?<=\\[nrt])|(?<=[0-9]m))[\w.-]{{2,30}}(?= ){_OPTIONS}(?:{option})",
    )


def _argument(calls: str, others: int) -> Position:
    """A string literal that follows so many other arguments."""
    lead = rf"[\w.= ]{{1,30}}[(\[]{_ARGUMENT * others}(?=b?{QUOTE})"
    return Position(tuple(calls.split(",")), lead, Credential.TYPED, "password")


POSITIONS = (
    _option("mysql,mariadb,7z ,7za ,rar ,unrar ", "-p"),
    _option("mongo,login -,cqlsh,cypher-shell,twine ,useradd,usermod,rdesktop", "-p +"),
    _option("docker login,podman login,registry login,oc login,oras login,skopeo login", "-p ?"),
    _option("secret set ,secrets set ", "-b +|--(?:body|value)[ =]"),
    _option("unlock-keychain,create-keychain,iscsiadm,influx ,couchbase-cli", "-p +"),
    _option("sqlcmd,bcp ,osql ,isql ,ipmitool,mosquitto_,zip ,unzip ,security import", "-P ?"),
    _option("ldap,add-generic-password,add-internet-password", "-w +"),
    _option("redis-cli,valkey-cli", "-a +|(?:AUTH|auth) +"),
    _option("ssh-keygen", "-[NP] +"),
    _option("openssl ", "-k +|pass:"),
    _option("snmp", "-[AX] +"),
    _option("xfreerdp,signtool", "/p[: ]"),
    # Any other tool that is given a user, and a word with capitals and digits after `-p`.
    Position((" -u ",), rf" -[uU]{_OPTIONS}-[pP] ?(?={QUOTE}?{_MIXED})", Credential.TYPED),
    Position(("sonar.login=", "unseal key "), r"sonar\.login=|Unseal Key \d: ", Credential.TOKEN),
    _option("curl ", rf"(?:-[a-zA-Z]{{0,5}}[uU] ?|--(?:proxy-)?user[ =]){_USER}:"),
    Position(("--user ", "--user="), rf"--user.{_USER}:", Credential.TYPED),
    # ODBC puts a password with symbols in braces.
    Position((";pwd={", ";password={"), r";\w+=\{([^}\n]{6,200})\}", Credential.TYPED, "password"),
    _option("http -,https -,xh -", rf"(?:-a|--auth)[ =]{_USER}:"),
    _option("smbclient,rpcclient", rf"(?:-U ?|--user[ =]){_USER}%"),
    _option("lftp", rf"-u {_USER},"),
    Position(
        ("mysql",), rf"\w{{5,20}}+{_OPTIONS}-p ", Credential.TOKEN
    ),  # or it is the database's name
    Position(("net use ",), rf"net use{_OPTIONS}/user:{_WORD}", Credential.TYPED),
    # A command as a list of arguments.
    Position(
        ('mysql"', "mysql'", 'mysqldump"', "mysqldump'", 'mysqladmin"', "mysqladmin'"),
        rf"\w+{QUOTE},[^\]\n]{{0,300}}?{QUOTE}-p([^\s\"'\\]{{4,200}})",
    ),
    # Routers and switches.
    Position(("snmp-server community ",), r"snmp-server community ", Credential.TYPED, "password"),
    Position(
        (" password ", " secret "), r" (?:password|secret) [057] ", Credential.TYPED, "password"
    ),
    Position(("wpa-psk ",), r"wpa-psk ", rule_id="password"),
    Position(("sshpass",), r"sshpass -p ?"),
    Position(("vault login", "operator unseal"), r"\w+ \w+ ", Credential.TOKEN),
    Position(("htpasswd -",), rf"htpasswd -\w{{0,4}}(?:nb|bn|Bbn|nBb)\w{{0,2}} {_WORD}"),
    Position(
        ("htpasswd -",), rf"htpasswd (?:-[Bcm] )?-[Bcm]{{0,3}}b[Bcm]{{0,3}} (?:-\w )?{_WORD * 2}"
    ),
    Position(
        ("add_user ", "change_password ", "net user ", "wpa_passphrase "),
        rf"(?:net user|\w+) {_WORD}",
        Credential.TYPED,
    ),
    Position(("mc alias set ",), rf"mc alias set {_WORD * 3}"),
    Position(("convertto-securestring ",), rf"\S+ (?:-String |-AsPlainText )?(?={QUOTE})"),
    Position(
        ("sqlplus ", "expdp ", "impdp ", "sqlldr ", "oracle:thin:"),
        r"(?:oracle:thin:|\w+ (?:-\w+ )?)[\w#]{1,40}/([^\s@]{1,100})",
    ),
    Position(
        ("echo ", "printf "),
        rf"{_ECHO}(?=[^|\n]{{4,200}}+\|)(?:(?=[^|]++\|[^|\n]{{0,200}}?{_READS_PASSWORD})"
        rf"|{_USER}:(?=[^|]++\| ?(?:sudo )?chpasswd))",
    ),
    Position(("--password-stdin", "--with-token", "sudo -s"), rf"\S+ (?:{_OPTIONS})?<<< ?"),
    Position(("chpasswd <<<",), rf"chpasswd <<< ?{_USER}:"),
    _argument("bcrypt.hash(,hashsync(,hashpw(,password_hash(,make_password(", 0),
    _argument("db.auth(", 1),
    _argument("emailandpassword(", 2),
    _argument("basicauth(,basic_auth(,digestauth(,auth=(,auth = (,auth: [,login(,authenticate(", 1),
    _argument("credential(,credentials(,jwt.sign(,jwt.verify(,jwt.encode(,jwt.decode(", 1),
    _argument("createhmac(,passwordauthentication(,authenticationtoken(", 1),
    _argument("getconnection(,mysqli_connect(,mysqli(,new pdo(,new sequelize(,plainauth(", 2),
    # The same for the last argument of a call that signs in, or makes an account.
    Position(
        ("connect(", "connection(", "user(", "signin(", "signup(", "logon(", "bind(", ".begin("),
        rf"[\w.]+\((?:{_ARGUMENT}){{1,4}}(?=['\"]{_MIXED}[^'\"]*['\"]\))",
        Credential.TYPED,
        "password",
    ),
    # A line of `.pgpass`: host, port, database, user, password.
    Position(
        (":543", ":643", ":654", ":25060:", ":26257:", ":15432:", ":*:"),
        rf":(?:\d{{4,5}}|\*):[\w*-]{{1,63}}:[\w*.@-]{{1,63}}:((?:\\:|[^\s\"'\\]){{4,200}}+)"
        rf"(?={LINE_END}|[\"'])",
        rule_id="password",
    ),
    Position(
        ("create user", "alter user", "create role", "alter role", "create login", "grant "),
        r"(?i)[^;]{10,200}?\s(?:identified (?:with \w+ )?by|password) (?=['\"]\S)",
        rule_id="password",
    ),
    # "Log in with admin / X".
    Position(
        ("in with ", "in as ", "login: ", "login is ", "credentials", "creds"),
        r"(?i)(?:in with|in as|(?:login|credentials|creds)(?::| is| are):?) "
        rf"`?[\w.@+-]{{2,60}}`?(?: / |[/:](?={_MIXED}))",
        Credential.TYPED,
        "password",
    ),
    Position(("set password for",), r"(?i)set password for \S{1,100} ?= ?(?:password\()?"),
    Position(("basic ",), r"Basic ", Credential.TOKEN, "authorization-header"),
    Position(
        (":$6$", ":$5$", ":$y$", ":$1$", ":$apr1$"), r":(\$[\w$./=]{20,200})", rule_id="password"
    ),
    Position(("identified by",), r"(?i)identified by ", Credential.TYPED, "password"),
    Position(
        ("mnemonic", "seed phrase", "seed_phrase", "recovery phrase"),
        rf"[\w ]{{8,20}}{QUOTE}? ?[:=] ?{QUOTE}?((?:[a-z]{{3,8}} ){{11,23}}[a-z]{{3,8}})",
        rule_id="password",
    ),
)
