"""Which project a folder belongs to, so that worktrees and clones of a repository are one.

Git's files are read directly. That is quicker than running git, and a repository's own
configuration cannot start a program.
"""

import hashlib
import re
from dataclasses import dataclass
from os.path import realpath
from pathlib import Path

from crystal_mcp.text.values import well_formed

# Anything longer is no real folder or remote, and would take quadratic time.
LONGEST_PATH = 4096

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[/\\]|\\\\")
_REMOTE = re.compile(r'^\s*\[remote "([^"]+)"\][^[]*?^\s*url\s*=\s*"?([^"\s]+)', re.M | re.I)
# A password may hold an unescaped slash, and a query a token.
_URL = re.compile(r"\w[\w+.-]*://(?:[^/:]*:(?!\d+/).*@|[^/]*@)?([^/:]*)(?::\d*)?/([^?]*).*")
_WORKTREE = re.compile(r"/\.(?:claude/)?worktrees/.*")
_SCP_ADDRESS = re.compile(r"(?:[^/]*@)?([^/:]{2,}):(.*)")


@dataclass(frozen=True)
class Project:
    key: str
    name: str


def identify(folder: str, remote: str | None = None) -> Project:
    """The project of `folder`. `remote` is the identity its transcript recorded, if any."""
    top = None if remote else repository_of(Path(folder))
    if top:
        git, main = _shared_folders(top)
        folder, remote = well_formed(str(main)), _first_remote(git)
    if remote:
        return _project("git", remote, remote)
    windows = _WINDOWS_PATH.match(folder)
    path = (folder.replace("\\", "/") if windows else folder).rstrip("/") or "/"
    if not top:  # a deleted worktree's place may still tell whose it was
        path = _WORKTREE.sub("", path) or path
    return _project("path" if top else "cwd", path.lower() if windows else path, path)


def remote_identity(url: str) -> str:
    """A remote as lower-case `host/path`, whatever the protocol, and without credentials."""
    if len(url) > LONGEST_PATH:
        return ""
    address = _URL.fullmatch(url) or _SCP_ADDRESS.fullmatch(url)
    place = f"{address[1]}/{address[2].lstrip('/')}" if address else url
    return place.lower().rstrip("/").removesuffix(".git")


def portable(path: str) -> str:
    """With forward slashes. Editors write a drive's letter small, and other tools large."""
    forward = path.replace("\\", "/")
    return forward[0].lower() + forward[1:] if _WINDOWS_PATH.match(path) else forward


def repository_of(folder: Path) -> Path | None:
    """The top folder of the working tree that holds `folder`."""
    if not folder.is_absolute() or len(str(folder)) > LONGEST_PATH:
        return None
    try:
        top = next(
            (place for place in (folder, *folder.parents) if (place / ".git").exists()), None
        )
        # A home under git keeps dotfiles: the projects below it are not one project.
        return None if top == Path.home() != folder else top
    except (OSError, ValueError):
        return None


def in_main_checkout(folder: Path) -> Path:
    """For a folder of a linked worktree, the same folder where the repository itself lies."""
    top = repository_of(folder)
    return _shared_folders(top)[1] / folder.relative_to(top) if top else folder


def _shared_folders(top: Path) -> tuple[Path, Path]:
    """The git folder that all worktrees share, and the folder that stands for them."""
    git = top / (_text(top / ".git").removeprefix("gitdir:").strip() or ".git")
    if common := _text(git / "commondir").strip():
        git = Path(realpath(git / common))
        # A bare repository is either hidden in the project's folder, or is that folder.
        top = git.parent if git.name.startswith(".") else git
    return git, Path(realpath(top))


def _first_remote(git: Path) -> str | None:
    urls = dict(_REMOTE.findall(_text(git / "config")))
    return remote_identity(urls.get("origin") or urls[min(urls)]) if urls else None


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", "replace")
    except (OSError, ValueError):
        return ""


def _project(kind: str, identity: str, path: str) -> Project:
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()
    return Project(f"{kind}:{digest[:24]}", path.rsplit("/", 1)[-1] or path)
