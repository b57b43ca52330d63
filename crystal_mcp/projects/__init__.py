"""What a folder tells of its project. `store.projects` joins that to what was seen before.

Git's files are read directly. That is quicker than running git, and a repository's own
configuration cannot start a program.
"""

import hashlib
import re
from dataclasses import dataclass, field
from os.path import realpath
from pathlib import Path

from crystal_mcp.projects.remotes import LONGEST_PATH, canonical, remote_identity
from crystal_mcp.text.values import well_formed

__all__ = [
    "LONGEST_PATH",
    "OnDisk",
    "Project",
    "comparable",
    "head_at",
    "identify",
    "in_main_checkout",
    "inode_of",
    "key_of",
    "portable",
    "remote_identity",
    "repository_of",
    "worktree_owner",
]

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[/\\]|\\\\")
_LONG_PREFIX = re.compile(r"^[/\\]{2}[?.][/\\](UNC[/\\])?", re.I)
_REMOTE = re.compile(r'^\s*\[remote "([^"]+)"\][^[]*?^\s*url\s*=\s*"?([^"\s]+)', re.M | re.I)
_COMMIT = re.compile(r"[0-9a-f]{40,64}")
_REFLOG_ENTRY = re.compile(r"^\w+ ([0-9a-f]{40,64}) [^>\n]*> (\d{1,12}) ", re.M)
_INNER_WORKTREE = re.compile(r"/\.(?:claude/)?worktrees/.*")
# Tools that keep worktrees away from the repository put its name in their path.
_OUTER_WORKTREE = re.compile(
    r"/(?:\.codex/worktrees/[^/]+|\.cursor/worktrees|\.claude-worktrees|conductor/workspaces)"
    r"/([^/]+)"
)


@dataclass(frozen=True)
class OnDisk:
    """What tells a folder from a later one in the same place, and stays when it is moved."""

    inode: str
    """Of the folder. A file system may give it out again once the folder is deleted."""
    git_created: int | None = None
    """When `git init` or `git clone` made the repository, in nanoseconds. None without one."""
    head: str | None = None
    cloned_from: str | None = None


@dataclass(frozen=True)
class Project:
    """A project as one folder or one transcript shows it."""

    key: str
    name: str
    folder: str | None = field(default=None, compare=False)
    """The top of the working tree, as `comparable` gives it."""
    remote: str | None = field(default=None, compare=False)
    literal_key: str | None = field(default=None, compare=False)
    """The key of the remote as it was written, where that is not the canonical form."""
    disk: OnDisk | None = field(default=None, compare=False)
    """None if the folder is gone, or has another remote by now."""


def identify(folder: str, remote: str | None = None) -> Project:
    """The project of `folder`. `remote` is the identity its transcript recorded, if any."""
    folder = _without_long_prefix(folder)
    top = repository_of(Path(folder))
    found = _of_repository(top) if top else _of_plain_folder(folder)
    if not remote:
        return found
    is_unchanged = found.remote == canonical(remote)
    return _of_remote(remote, found.folder, found.disk if is_unchanged else None)


def key_of(kind: str, identity: str) -> str:
    return f"{kind}:{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:24]}"


def portable(path: str) -> str:
    """With forward slashes. Editors write a drive's letter small, and other tools large."""
    path = _without_long_prefix(path)
    forward = path.replace("\\", "/")
    return forward[0].lower() + forward[1:] if _WINDOWS_PATH.match(path) else forward


def comparable(folder: str) -> str:
    """One spelling for each folder, whichever system it is from."""
    folder = _without_long_prefix(folder)
    if _WINDOWS_PATH.match(folder):
        folder = folder.replace("\\", "/").lower()
    return folder.rstrip("/") or "/"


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


def branch_of(folder: Path) -> str | None:
    """The branch that is checked out in the working tree that holds `folder`."""
    top = repository_of(folder)
    head = _text(_git_folder(top) / "HEAD", LONGEST_PATH).strip() if top else ""
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None


def in_main_checkout(folder: Path) -> Path:
    """For a folder of a linked worktree, the same folder where the repository itself lies."""
    top = repository_of(folder)
    return _shared_folders(top)[1] / folder.relative_to(top) if top else folder


def worktree_owner(folder: str) -> str | None:
    """The name of the repository for which a coding tool made this worktree, by its path."""
    found = _OUTER_WORKTREE.search(folder)
    return found[1] if found else None


def head_at(top: Path, seconds: int) -> str | None:
    """The commit that a working tree had checked out at that time, if its reflog reaches back."""
    entries = _REFLOG_ENTRY.findall(_text(_git_folder(top) / "logs" / "HEAD"))
    return next((commit for commit, at in reversed(entries) if int(at) <= seconds), None)


def inode_of(folder: str) -> str | None:
    """None if there is no such folder on this machine."""
    try:
        return str(Path(folder).stat().st_ino) if Path(folder).is_absolute() else None
    except (OSError, ValueError):
        return None


def _of_repository(top: Path) -> Project:
    git, main = _shared_folders(top)
    folder = comparable(well_formed(realpath(top)))
    disk = OnDisk(inode_of(str(top)) or "", _created(git), _head(git), _cloned_from(git))
    urls = dict(_REMOTE.findall(_text(git / "config")))
    remote = remote_identity(urls.get("origin") or urls[min(urls)]) if urls else None
    if remote:
        return _of_remote(remote, folder, disk)
    path = well_formed(str(main))
    return Project(key_of("path", comparable(path)), _last_part(path), folder, disk=disk)


def _of_remote(remote: str, folder: str | None, disk: OnDisk | None) -> Project:
    address = canonical(remote)
    literal_key = None if address == remote else key_of("git", remote)
    return Project(key_of("git", address), _last_part(address), folder, address, literal_key, disk)


def _of_plain_folder(folder: str) -> Project:
    path = folder.replace("\\", "/") if _WINDOWS_PATH.match(folder) else folder
    # A deleted worktree's place may still tell whose it was.
    folder = folder[: len(_INNER_WORKTREE.sub("", path) or path)]
    key, name = key_of("cwd", comparable(folder)), worktree_owner(path) or _last_part(folder)
    inode = inode_of(folder)
    if not inode:
        return Project(key, name, comparable(folder))
    return Project(key, name, comparable(well_formed(realpath(folder))), disk=OnDisk(inode))


def _git_folder(top: Path) -> Path:
    return top / (_text(top / ".git").removeprefix("gitdir:").strip() or ".git")


def _shared_folders(top: Path) -> tuple[Path, Path]:
    """The git folder that all worktrees share, and the folder that stands for them."""
    git = _git_folder(top)
    if common := _text(git / "commondir").strip():
        git = Path(realpath(git / common))
        # A bare repository is either hidden in the project's folder, or is that folder.
        top = git.parent if git.name.startswith(".") else git
    return git, Path(realpath(top))


def _created(git: Path) -> int:
    """Git writes `description` once. Without it the time is unknown, which is given as 0."""
    try:
        return min((git / "description").stat().st_mtime_ns, 1 << 62)
    except (OSError, ValueError):
        return 0


def _head(git: Path) -> str | None:
    head = _text(git / "HEAD").strip()
    if head.startswith("ref: refs/"):
        branch = head.removeprefix("ref: ")
        head = _text(git / branch).strip()
        if not head:
            before, is_packed, _ = _text(git / "packed-refs").partition(f" {branch}\n")
            head = before.rpartition("\n")[2] if is_packed else ""
    return head if _COMMIT.fullmatch(head) else None


def _cloned_from(git: Path) -> str | None:
    first_entry = _text(git / "logs" / "HEAD", LONGEST_PATH).partition("\n")[0]
    url = first_entry.partition("\tclone: from ")[2]
    return canonical(remote_identity(url)) if url else None


def _text(file: Path, limit: int = -1) -> str:
    try:
        if not file.is_file():  # reading a pipe would never end
            return ""
        with file.open(encoding="utf-8-sig", errors="replace") as opened:
            return opened.read(limit)
    except (OSError, ValueError):
        return ""


def _without_long_prefix(path: str) -> str:
    return _LONG_PREFIX.sub(lambda prefix: "\\\\" if prefix[1] else "", path)


def _last_part(path: str) -> str:
    path = portable(path) if _WINDOWS_PATH.match(path) else path
    return path.rstrip("/").rpartition("/")[2] or "/"
