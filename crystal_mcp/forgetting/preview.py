"""All that a request would erase, and the copies of it that would remain."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from crystal_mcp.errors import InvalidInput
from crystal_mcp.forgetting import choosing, echoes, elsewhere, strings
from crystal_mcp.models.forgetting import ForgetPlan
from crystal_mcp.store.db import Connection
from crystal_mcp.store.encoding import split_id
from crystal_mcp.store.filters import Filters
from crystal_mcp.store.leaks import Mask


def of(
    db: Connection,
    folder: Path,
    notes: Sequence[int],
    conversations: Sequence[str],
    within: Filters,
    text: str | None,
) -> ForgetPlan:
    if not (notes or conversations or within != Filters() or text is not None):
        raise InvalidInput(
            "Say what to forget: a note, a conversation, a project, dates or a text."
        )
    doomed = choosing.chosen(db, notes, conversations, within)
    erased = choosing.members(db, doomed.conversations)
    repeats = sum(split_id(id)[0] not in erased for id in echoes.of(db, doomed.notes))
    doomed = replace(doomed, echoes=repeats)
    backups = elsewhere.backups_with_rows(db, folder, doomed)
    if text is None:
        return replace(doomed, backups=backups)
    known = strings.spellings(db, text)
    leak, titles = strings.preview(db, known, folder)
    backups += [copy for copy in elsewhere.backups_with_text(folder, known) if copy not in backups]
    # Beside the whole string, so that a title that ends in the middle of it is masked too.
    titles = Mask(known=known)([*doomed.titles, *titles, text], "title")[:-1]
    project = Mask(known=known)(doomed.project)
    return replace(doomed, titles=titles, project=project, leak=leak, backups=backups)
