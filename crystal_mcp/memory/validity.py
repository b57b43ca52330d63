"""Checks a fix or a memory against the repository as it is now."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from crystal_mcp.memory import checkout
from crystal_mcp.memory.checkout import WorkingFile
from crystal_mcp.models.memory import State, Validity
from crystal_mcp.projects import repository_of
from crystal_mcp.system.git import Commit, Git, OutOfTime, Unreadable
from crystal_mcp.text.diffs import Change, Hunk, hunks
from crystal_mcp.text.trimming import squeezed

MOST_FILES = 12
# With no diff to look for, a file's first commit within this time is taken to record the work.
RECORDING_SECONDS = 24 * 3600
# A file system's clock and the transcript's need not agree exactly.
SLACK_MILLISECONDS = 2000


@dataclass(frozen=True)
class Claim:
    files: Sequence[str]
    """As recorded: absolute, or relative to `cwd`."""
    cwd: str | None
    at: int
    changes: Sequence[Change] = ()


class _Finding(NamedTuple):
    state: State
    clause: str


class _History(NamedTuple):
    """One file in git."""

    commits: list[Commit]
    """Newest first."""
    at_head: bytes | None
    before_last_commit: bytes | None


async def check(repository: Path, claims: Sequence[Claim], seconds: float) -> list[Validity]:
    """The state of each claim in the working tree that holds `repository`. Runs git twice."""
    return await asyncio.to_thread(_check, repository, claims, time.monotonic() + seconds)


def _check(repository: Path, claims: Sequence[Claim], deadline: float) -> list[Validity]:
    if (top := repository_of(repository)) is None:
        return [_unchecked("the folder is not in a git repository")] * len(claims)
    top = top.resolve()
    places = [_places(top, claim) for claim in claims]
    paths = {path for place in places for path in place.values() if path}
    working = {path: file for path in paths if (file := checkout.read(top, path))}
    histories: dict[str, _History] = {}
    try:
        if working:
            since = min(claim.at for claim, place in zip(claims, places, strict=True) if place)
            histories = _histories(Git(top, deadline), list(working), since // 1000)
    except Unreadable as error:
        return [_unchecked(str(error))] * len(claims)
    except OutOfTime:
        pass  # the working files can still tell whether a fix is there
    return [
        _verdict(
            [
                _file(path, claim.at, _hunks(claim, recorded), working[path], histories.get(path))
                for recorded, path in place.items()
                if path is not None and path in working
            ],
            named=len(_files(claim)),
        )
        for claim, place in zip(claims, places, strict=True)
    ]


def _files(claim: Claim) -> list[str]:
    return list(dict.fromkeys([*(path for path, _ in claim.changes if path), *claim.files]))


def _places(top: Path, claim: Claim) -> dict[str, str | None]:
    return {file: checkout.locate(top, file, claim.cwd) for file in _files(claim)[:MOST_FILES]}


def _hunks(claim: Claim, file: str) -> list[Hunk]:
    found = (hunk for path, text in claim.changes if path == file for hunk in hunks(text, file))
    return [hunk for hunk in found if hunk.added or hunk.removed]


def _histories(git: Git, paths: list[str], since_seconds: int) -> dict[str, _History]:
    commits = git.commits(paths, since_seconds)
    earlier = {path: commits[path][0].blob_before for path in paths if commits[path]}
    blobs = git.objects([*(f"HEAD:{path}" for path in paths), *earlier.values()])
    return {
        path: _History(commits[path], blobs.get(f"HEAD:{path}"), blobs.get(earlier.get(path, "")))
        for path in paths
    }


def _file(
    path: str, at: int, fix: list[Hunk], file: WorkingFile, history: _History | None
) -> _Finding:
    if history:
        later = [commit for commit in history.commits if commit.seconds >= at // 1000]
        history = history._replace(commits=later)
    if file.content is None:
        if history and (history.commits or history.at_head is not None):
            return _Finding("gone", f"{path} was removed or moved")
        return _Finding("unknown", f"{path} is not in this checkout")
    if fix and (state := _presence(fix, file.content)) != "present":
        if state == "changed":
            return _Finding(state, f"only part of the fix is in {path} as it was written")
        if any(hunk.removed and _holds(file.content, hunk.before) for hunk in fix):
            return _Finding(state, f"{path} has the old lines again: reverted, or not merged here")
        return _Finding(state, f"the fix's lines are not in {path}")
    if history is None:
        late = "git did not answer in time"
        if fix:
            return _Finding("present", f"the fix is in {path}, but {late} about later changes")
        return _Finding("unknown", f"{late} about {path}")
    edited = file.modified_at > at + SLACK_MILLISECONDS and _differ(file.content, history.at_head)
    if fix:
        return _since_the_fix(path, fix, history, edited)
    return _since_the_note(path, at, history, edited)


def _since_the_fix(path: str, fix: list[Hunk], history: _History, edited: bool) -> _Finding:
    there = f"the fix is in {path}"
    if _presence(fix, history.at_head) != "present":
        return _Finding("present", f"{there}, and is not committed yet")
    # The commit that brought the fix in is no change to it.
    if history.commits and _presence(fix, history.before_last_commit) == "present":
        return _Finding("changed", f"{there}, which changed later, {_last(history)}")
    if edited:
        return _Finding("changed", f"{there}, which has uncommitted changes")
    return _Finding("present", f"{there}, and no later commit changed that file")


def _since_the_note(path: str, at: int, history: _History, edited: bool) -> _Finding:
    if history.at_head is None:
        return _Finding("unknown", f"{path} exists, but git does not track it")
    if edited:
        return _Finding("changed", f"{path} was edited since, and has uncommitted changes")
    match history.commits:
        case []:
            return _Finding("present", f"no commit has changed {path} since")
        case [first] if first.seconds - at // 1000 <= RECORDING_SECONDS:
            return _Finding(
                "present", f"{path} has one commit since, {first.id[:7]}, made within a day"
            )
    return _Finding("changed", f"{path} changed since, {_last(history)}")


def _last(history: _History) -> str:
    commit = history.commits[0]
    return f"last in {commit.id[:7]} on {time.strftime('%Y-%m-%d', time.gmtime(commit.seconds))}"


def _presence(fix: list[Hunk], content: bytes | None) -> State:
    if content is None:
        return "gone"
    text = squeezed(content.decode(errors="replace"))
    states = {_hunk_presence(hunk, text) for hunk in fix}
    return states.pop() if len(states) == 1 else "changed"


def _hunk_presence(hunk: Hunk, text: str) -> State:
    before, after = squeezed(hunk.before), squeezed(hunk.after)
    # A change that only takes text away leaves a part of what was there.
    if before and before in text and (after in before or after not in text):
        return "gone"
    if after in text:
        return "present"
    # The lines around it have changed.
    signs = [line in text for line in hunk.added] or [line not in text for line in hunk.removed]
    return "present" if all(signs) else "changed" if any(signs) else "gone"


def _holds(content: bytes, lines: str) -> bool:
    return squeezed(lines) in squeezed(content.decode(errors="replace"))


def _differ(working: bytes, committed: bytes | None) -> bool:
    return working.replace(b"\r\n", b"\n") != (committed or b"").replace(b"\r\n", b"\n")


def _verdict(findings: list[_Finding], named: int) -> Validity:
    if not findings:
        reason = "none of its files can be read in this repository"
        return _unchecked(reason if named else "it names no file")
    states = {finding.state for finding in findings} - {"unknown"} or {"unknown"}
    state = states.pop() if len(states) == 1 else "changed"
    gravest = sorted(findings, key=lambda finding: finding.state == "present")
    clauses = [finding.clause for finding in gravest[:3]]
    if len(findings) > len(clauses):
        clauses.append(f"{len(findings) - len(clauses)} more checked")
    if named > len(findings):
        clauses.append(f"{named - len(findings)} of its {named} files not checked")
    return Validity(state, f"Checked against this checkout: {'; '.join(clauses)}.")


def _unchecked(reason: str) -> Validity:
    return Validity("unknown", f"Not checked: {reason}.")
