"""The addresses of remote repositories, and which of them name the same one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path
from urllib.parse import unquote

# Anything longer is no real folder or remote, and would take quadratic time.
LONGEST_PATH = 4096
DEEPEST_INCLUDE = 3

# A password may hold an unescaped slash, and a query a token.
_URL = re.compile(r"\w[\w+.-]*://(?:[^/:]*:(?!\d+/).*@|[^/]*@)?([^/:]*)(?::\d*)?/([^?]*).*")
_SCP_ADDRESS = re.compile(r"(?:[^/]*@)?([^/:]{2,}):(.*)")
_SSH_SETTING = re.compile(r"^[ \t]*(host|hostname|match|include)[ \t=]+([^#\n]+)", re.M | re.I)

_FORGES = r"github\.com|gitlab\.com|bitbucket\.org"
_PUBLIC_HOST = re.compile(rf"{_FORGES}|azure\.com|visualstudio\.com")
_AZURE = r"dev.azure.com/\1/\2/_git/\3"
# Applied in order. Each gives the form that HTTPS has, or else the shorter one.
_REWRITES = (
    # SSH over port 443, and the usual name for a second account: `github.com-work`.
    (rf"^(?:www\.|ssh\.|altssh\.)?({_FORGES})(?:[-_][\w-]+)?/", r"\1/"),
    (r"^(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com/v3/([^/]+)/([^/]+)/([^/]+)$", _AZURE),
    (r"/_ssh/([^/]+)$", r"/_git/\1"),
    (r"^([^./]+)\.visualstudio\.com/(?:defaultcollection/)?", r"dev.azure.com/\1/"),
    # Azure leaves out the project when the repository has its name.
    (r"^dev\.azure\.com/([^/]+)/_git/([^/]+)$", r"dev.azure.com/\1/\2/_git/\2"),
    # Bitbucket Server. On GitLab, `scm` is a group like any other.
    (r"^(?![^/]*gitlab)([^/]+)/(?:(?:bitbucket|stash|git)/)?scm/([^/]+/[^/]+)$", r"\1/\2"),
)


def remote_identity(url: str) -> str:
    """A remote as lower-case `host/path`, whatever the protocol, and without credentials."""
    if len(url) > LONGEST_PATH:
        return ""
    address = _URL.fullmatch(url) or _SCP_ADDRESS.fullmatch(url)
    place = f"{address[1]}/{address[2].lstrip('/')}" if address else url
    return place.lower().rstrip("/").removesuffix(".git")


def canonical(remote: str) -> str:
    """The one `host/path` for all the ways in which a host lets a repository be addressed."""
    host, slash, path = remote.partition("/")
    remote = _behind_ssh_alias(host) + slash + unquote(path).lower()
    for pattern, replacement in _REWRITES:
        remote = re.sub(pattern, replacement, remote)
    return remote


def _behind_ssh_alias(host: str) -> str:
    """A real host that `~/.ssh/config` only routes elsewhere keeps the name that HTTPS uses."""
    applies = True
    for setting, values in _ssh_settings("config"):
        if setting == "host":
            wanted = any(fnmatchcase(host, value.lower()) for value in values)
            applies = wanted and not any(fnmatchcase(f"!{host}", v) for v in values if v[0] == "!")
        elif setting == "match":
            applies = False
        elif applies and host:
            real = values[0].lower().replace("%h", host)
            is_alias = "." not in host or real in host or _PUBLIC_HOST.search(real)
            return real if is_alias else host
    return host


def _ssh_settings(name: str, depth: int = 0) -> Iterator[tuple[str, list[str]]]:
    """The lines of the user's SSH settings that bear on host names. No key is read."""
    with suppress(OSError, ValueError, RuntimeError):
        pattern = str(Path(name).expanduser())
        folder = Path.home() / ".ssh"
        for file in sorted(glob(pattern, root_dir=folder)):  # noqa: PTH207
            text = (folder / file).read_text("utf-8-sig", "replace")
            for setting, written in _SSH_SETTING.findall(text):
                values = written.replace('"', " ").split()
                if setting.lower() == "include" and depth < DEEPEST_INCLUDE:
                    for included in values:
                        yield from _ssh_settings(included, depth + 1)
                elif setting.lower() != "include" and values:
                    yield setting.lower(), values
