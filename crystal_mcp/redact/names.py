"""Tells from a name, such as `DB_PASSWORD` or `tokenUrl`, whether its value is a credential."""

import re
from enum import Enum, auto
from functools import lru_cache


class Credential(Enum):
    PASSWORD = auto()
    """Chosen by a person, so it may be any word or phrase."""
    SECRET = auto()
    """Like a password, except that the name is also given to references to a secret."""
    TYPED = auto()
    """Probably a credential, if the value is more than plain words."""
    TOKEN = auto()
    """Issued by a machine, so the value is random."""
    KEY = auto()
    """Most things called a key index something, so even hashes and UUIDs do not count."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^ -~]+")
TRANSLATIONS = (
    *("密码", "口令", "密碼", "パスワード", "비밀번호", "пароль", "Пароль"),
    *("contraseña", "Contraseña", "mot de passe", "Mot de passe"),
)
"""Words for a password that are more than one run of ASCII letters."""
_PASSWORD = re.compile(
    r"(?:pass(?:word|wd|phrase|code|wort)|pwd|pswd|(?<!get)pw|密码|口令)$"
    r"|^(?:psk|senha|kennwort|wachtwoord|contrasena)$"
)
_ENDS_IN_PASS = re.compile(
    r"(?:by|com|sur|over|under|tres|low|high|band|multi|render|sub|ask|get|last|kee|one)pass$"
)
_TOKEN = re.compile(
    r"(?:token|credentials?|密钥|秘钥|令牌)$|^(?:o?auth|masterauth|creds?|secrets|pat|salt|pepper)$"
)
_SESSION_COOKIE = re.compile(
    r"sessionid|sid|(?:PHP|J)SESS(?:ION)?ID|connect\.sid|\w*SESSION_COOKIE"
)
_SECRET_KEYS = _words(
    """access account admin api app application auth client consumer crypto decryption deploy enc
    encrypt encryption hmac jwt licence license master preshared priv private root secret service
    session shared sign signing storage subscription unseal webhook write aes fernet"""
)
_PUBLIC_KEYS = _words(
    """cache cancellation continuation design foreign gpg host idempotency key next object page
    pagination partition pub public publishable resume row site sort sync"""
)
# `first_pass` is a round of work.
_ROUNDS = _words(
    """all backward compiler compute current depth did draw each fastcgi final first forward grpc
    last must next one per prev proxy render second shadow should single tests third this two uwsgi
    will"""
)
# `CHANGE_PASSWORD` and `invalidPassword` name an action or a message.
_ACTIONS = _words(
    """allow ask bad can change check edit empty enter err error event expired find forgot
    forgotten generate has hide incorrect invalid is label manage missing msg need needs no on
    permission recover require requires reset route show toggle update use validate verify weak
    wrong"""
)
# `PASSWORD_FILE` and `tokenUrl` say something about a credential, and do not hold one.
_ATTRIBUTES = _words(
    """address age alg algo algorithm alias arn at attempts attr budget button bytes chars
    charset checksum class cmd code column command count created date description digest dir
    enabled encoder encoding endpoint env err error expiration expires expiry field file
    filename fingerprint flag form format func hash hashed hasher help helper hint
    icon id ids index input issuer iterations kind label len length lifetime limit link list
    location max message method min mode model msg name names namespace page param path
    pattern placeholder policy port prefix prompt re ref regex regexp required
    reset rounds route rule rules scheme scope selector sha size source state
    status stdin strategy strength suffix template time timeout title ttl type uri url usage
    username uuid validation validator var variable version"""
)
# `PASSWORD_USER` may hold a user's password, or the user's name. Only a random value tells.
_OWNERS = _words("backend domain header host manager provider region server service store user")
_FILE_NAME = re.compile(
    r"\.(?:[cm]?[jt]sx?|py|go|rs|rb|php|java|kt|swift|cs|cpp|[ch]|sh|sql|vue|html|css|md|rst|txt"
    r"|json|ya?ml|toml|xml|ini|conf|pem|log)$|etc/passwd$"
)
# These leave the meaning of the word before them as it is.
_VARIANTS = _words(
    """b base confirm confirmation data default dev development hex live local new old plain
    plaintext prod production raw stage staging str string test value"""
)


@lru_cache(maxsize=4096)
def credential_named(name: str) -> Credential | None:
    """The credential word may stand anywhere in the name. Of several, the last one decides."""
    if name in TRANSLATIONS:
        # The rules that tell a plain word from a description know only English and Chinese.
        return Credential.PASSWORD if _PASSWORD.search(name) else Credential.TYPED
    if _SESSION_COOKIE.fullmatch(name):
        return Credential.TOKEN
    if _FILE_NAME.search(name):
        return None
    words = [word.lower() for word in _WORD.findall(name)]
    is_upper_case = name.rpartition(".")[2].isupper()  # also in `process.env.STRIPE_KEY`
    for index in reversed(range(len(words))):
        before, after = words[:index], set(words[index + 1 :]) - _VARIANTS
        credential = _credential(words[index], before[-1] if before else "", is_upper_case)
        if not credential:
            continue
        if name.lower().endswith("secret_id"):  # Vault's word for the password of a role
            return Credential.TOKEN
        if after & _ATTRIBUTES:
            return None
        if credential in (Credential.PASSWORD, Credential.SECRET):
            if _ACTIONS.intersection(before[-2:]) or after & _OWNERS:
                return Credential.TOKEN
            return Credential.TYPED if after else credential
        if after and credential is Credential.TYPED:
            return Credential.TOKEN
        return credential
    return None


def _credential(word: str, previous: str, is_upper_case: bool) -> Credential | None:
    if _PASSWORD.search(word):
        return Credential.PASSWORD
    if word == "pass" and not previous:
        return Credential.TYPED
    if word.endswith("pass"):
        return None if previous in _ROUNDS or _ENDS_IN_PASS.search(word) else Credential.PASSWORD
    if word.endswith("secret"):
        # Kubernetes refers to its Secrets by name.
        return Credential.TOKEN if previous in ("pull", "existing", "tls") else Credential.SECRET
    if word.endswith("key"):
        qualifier = word.removesuffix("key") or previous
        if qualifier in _PUBLIC_KEYS:
            return None
        if qualifier in ("primary", "secondary"):
            return Credential.KEY
        if qualifier == "secret":
            return Credential.SECRET
        if qualifier.endswith("api"):
            return Credential.TYPED
        is_variable = is_upper_case and word == "key" and previous
        return Credential.TOKEN if qualifier in _SECRET_KEYS or is_variable else Credential.KEY
    if _TOKEN.search(word) and previous not in _PUBLIC_KEYS:
        return (
            Credential.TYPED if word == "token" and previous in _SECRET_KEYS else Credential.TOKEN
        )
    return None
