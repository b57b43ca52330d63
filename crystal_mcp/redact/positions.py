"""Finds passwords that have no name, by their place in a command, a call or a file."""

import re
from dataclasses import dataclass
from functools import cached_property

from crystal_mcp.redact import values
from crystal_mcp.redact.names import Credential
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
