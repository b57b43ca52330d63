"""Stores what an agent learnt: in one transaction, with no model and no network."""

from dataclasses import dataclass, replace
from typing import Any

from crystal_mcp import times
from crystal_mcp.errors import InvalidInput
from crystal_mcp.memory import gate, sameness
from crystal_mcp.memory.models import Memory, Receipt, Task, WriteMode
from crystal_mcp.memory.whereabouts import Whereabouts
from crystal_mcp.notes import alike, reading, writing
from crystal_mcp.notes import content as contents
from crystal_mcp.notes.models import Content, Evidence, Origin, Scope
from crystal_mcp.redact import redact
from crystal_mcp.sources.values import well_formed
from crystal_mcp.store.db import Connection, one
from crystal_mcp.store.encoding import fingerprint

CANDIDATES = 5
LARGEST_MERGE = 8000
"""In characters. A note that kept absorbing retellings would be no use to read."""


@dataclass(frozen=True)
class Request:
    mode: WriteMode
    task: Task
    content: Content
    scope: Scope
    agent: str
    run_key: str | None
    supersedes: int | None

    @classmethod
    def checked(
        cls,
        mode: WriteMode,
        task: Task,
        memory: Memory,
        scope: Scope | None,
        run_key: str | None,
        supersedes: int | None,
    ) -> "Request":
        if not task.goal.strip() or not memory.summary.strip():
            raise InvalidInput("Give both task.goal and memory.summary.")
        if mode == "auto" and not (run_key or "").strip():
            raise InvalidInput("Auto mode needs source_run_key, such as this session's id.")
        if mode == "auto" and scope == "global":
            raise InvalidInput("Only the user can ask for a global memory: use mode manual.")
        fields: dict[str, Any] = vars(memory) | {
            "title": memory.title or task.goal,
            "files_touched": memory.files_touched or task.files_touched,
            "error_signatures": memory.error_signatures + task.error_signatures,
        }
        agent = _label(task.source_agent or "").lower().removesuffix("-code") or "unknown"
        content = contents.cleaned(Content(**fields))
        key = (
            f"{fingerprint(well_formed(run_key).encode()):x}"
            if mode == "auto" and run_key
            else None
        )
        return cls(mode, task, content, scope or "project", agent, key, supersedes)


def write(db: Connection, request: Request, where: Whereabouts, session: str | None) -> Receipt:
    """`session` is the agent's own, which becomes the evidence if it has been imported."""
    identity = contents.encode(request.content) + f"{where.key} {request.supersedes}"
    key = request.agent, request.run_key, fingerprint(identity.encode())
    earlier = """SELECT decision, reason, note_id FROM receipts
        WHERE (source_agent, run_key, digest) = (?, ?, ?)"""
    if replayed := one(db, earlier, *key):
        return _receipt(request, *replayed)
    receipt = _store(db, request, where, session)
    if request.run_key:
        note = receipt.note_id or receipt.merged_into_note_id
        db.execute(
            "INSERT INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*key, receipt.decision, receipt.reason, note, times.now()),
        )
    return receipt


def _store(db: Connection, request: Request, where: Whereabouts, session: str | None) -> Receipt:
    if lacking := gate.lacks(request.content):
        return replace(_receipt(request, "skipped", "low-signal", None), warnings=lacking)
    is_global = request.scope == "global"
    if request.supersedes is not None:
        old = reading.get(db, request.supersedes)
        if old.scope != request.scope or not (
            is_global or old.project_key in (*where.keys, where.key)
        ):
            raise InvalidInput(
                f"Note {old.id} belongs to another project or scope, so this cannot take its "
                "place. Write it there, or leave out `supersedes`."
            )
    content = replace(request.content, evidence=_evidence(db, session, request.task.goal))
    if request.supersedes is None and (twin := _twin(db, content, request.scope, where)):
        writing.revise(db, twin, sameness.merged(reading.content(db, twin), content), "merged")
        return _receipt(request, "merged", "merged-into-existing-memory", twin)
    origin = Origin(
        source_type="agent-writeback" if request.mode == "auto" else "manual-note",
        at=times.now(),
        source_agent=request.agent,
        scope=request.scope,
        project_key=where.key,
        project_name=where.name,
        cwd=where.folder,
        branch=_label(request.task.branch or "") or None,
        task_kind=request.task.task_kind,
    )
    note = writing.create(db, content, origin)
    if request.supersedes is not None:
        writing.supersede(db, request.supersedes, note)
    receipt = _receipt(request, "created", "created-new-memory", note)
    if not where.key and not is_global:
        return replace(receipt, warnings=["No project was given, so only search will find this."])
    return receipt


def _twin(db: Connection, content: Content, scope: Scope, where: Whereabouts) -> int | None:
    peers = """n.source_type IN ('agent-writeback', 'manual-note') AND n.scope = ?
        AND n.author IS NULL AND (n.scope = 'global' OR n.project_key IS ?)"""
    about = " ".join(contents.searched_parts(content))
    for id in alike.by_words(db, about, CANDIDATES, peers, scope, where.key):
        other = reading.content(db, id)
        if len(contents.encode(other)) < LARGEST_MERGE and (
            _lesson(other) == _lesson(content)
            or (len(about) < LARGEST_MERGE and sameness.says_the_same(other, content))
        ):
            return id
    return None


def _lesson(content: Content) -> Content:
    return replace(content, title="", evidence=[], tags=[])


def _evidence(db: Connection, session: str | None, goal: str) -> list[Evidence]:
    length = one(db, "SELECT length FROM sessions JOIN documents USING (id) WHERE uid = ?", session)
    return [Evidence(session, length - 1, _label(goal))] if session and length else []


def _receipt(request: Request, decision: Any, reason: str, note: int | None) -> Receipt:
    created, merged = (None, note) if decision == "merged" else (note, None)
    advice = " ".join(gate.ADVICE[need] for need in gate.lacks(request.content))
    return Receipt(request.mode, decision, created, merged, reason, [], advice or None)


def _label(text: str) -> str:
    return " ".join(redact(well_formed(text)).split())[:160]
