"""Every route. The first that matches a request answers it."""

from crystal_mcp.api import Crystal
from crystal_mcp.api.memory import Memories
from crystal_mcp.api.notes import Notes
from crystal_mcp.api.summaries import Summaries
from crystal_mcp.config import Settings
from crystal_mcp.interfaces.rest import shapes, streams
from crystal_mcp.interfaces.rest.route import Route
from crystal_mcp.models.notes import Content

TOPICS: dict[str, type] = {"notes": Notes, "summaries": Summaries, "memory": Memories}
"""The attributes of a `Crystal` that have operations of their own."""

ROUTES = (
    Route("GET", "/status", Crystal.status, "Counts, sources and progress"),
    Route("GET", "/config", Crystal.settings, "The settings in force, without keys"),
    Route("POST", "/config", shapes.configure, "Change settings", spread=("changes", Settings)),
    Route("POST", "/config/test", Crystal.test_models, "Try the language model and the embedder"),
    Route("GET", "/providers", shapes.providers, "The model providers"),
    Route("POST", "/import/scan", Crystal.import_conversations, "Import what is new"),
    Route("GET", "/import/scan/stream", streams.importing, "Import, with progress events"),
    Route(
        "GET",
        "/search",
        Crystal.search,
        "Search notes and conversations",
        renamed={"query": "q"},
        data_from="hits",
    ),
    Route(
        "GET",
        "/conversations",
        Crystal.conversations,
        "List conversations, latest first",
        renamed={"text": "search"},
    ),
    Route("GET", "/conversations/{id}", Crystal.conversation, "A conversation, or a window of it"),
    Route("DELETE", "/conversations/{id}", shapes.forget_conversation, "Forget a conversation"),
    Route("POST", "/conversations/{id}/summarize", Summaries.request, "Queue its summary"),
    Route("GET", "/summarize/estimate", Summaries.estimate_all, "What a batch would cost"),
    Route("POST", "/summarize/batch", Summaries.request_all, "Queue all that need a summary"),
    Route("POST", "/summarize/retry-errors", Summaries.retry_errors, "Queue those that failed"),
    Route(
        "POST", "/summarize/reset-errors", Summaries.reset_errors, "Clear failures", wrap_in="reset"
    ),
    Route("GET", "/notes", Notes.page, "List notes, newest first", renamed={"text": "search"}),
    Route("POST", "/notes", Notes.create, "Write a note", spread=("fields", Content)),
    Route(
        "GET",
        "/notes/by-conversation/{id}",
        Summaries.note_of,
        "The id of a conversation's note",
        wrap_in="id",
    ),
    Route("GET", "/notes/{id}", Notes.get, "A note"),
    Route(
        "PATCH",
        "/notes/{id}",
        Notes.update,
        "Edit, tag, revert, retire or restore a note",
        spread=("changes", Content),
    ),
    Route("DELETE", "/notes/{id}", shapes.forget_note, "Forget a note"),
    Route("GET", "/notes/{id}/history", Notes.history, "A note's revisions"),
    Route("POST", "/notes/{id}/embed", Notes.embed, "Finish a note's vectors"),
    Route("POST", "/embeddings/batch", shapes.embeddings_due, "Count the notes awaiting vectors"),
    Route("GET", "/notes/{id}/relations", Notes.relations, "A note's links"),
    Route(
        "POST",
        "/notes/{id}/relations",
        Notes.link,
        "Link two notes",
        renamed={"source": "id", "target": "target_note_id", "type": "relation_type"},
        missing_status=400,
    ),
    Route(
        "POST",
        "/notes/{id}/discover-relations",
        Summaries.discover_relations,
        "Ask the language model for a note's links",
        renamed={"note": "id"},
    ),
    Route("POST", "/relations/batch-discover", Summaries.request_relations, "Queue unlinked notes"),
    Route("GET", "/relations/graph", Notes.graph, "The notes and their links"),
    Route(
        "DELETE", "/relations/{id}", Notes.unlink, "Remove a link", renamed={"relation_id": "id"}
    ),
    Route("GET", "/tags", Notes.tags, "Tags, the most used first"),
    Route("GET", "/queue/status", Summaries.queue, "The queue of model calls"),
    Route("GET", "/queue/stream", streams.queue, "The queue each second, until it is empty"),
    Route("POST", "/queue/cancel", Summaries.cancel, "Drop waiting and running jobs"),
    Route("GET", "/usage", Summaries.usage, "Tokens used, by day"),
    Route("POST", "/memory/recall", Memories.recall, "Recall before a task"),
    Route("POST", "/memory/writeback", Memories.write, "Save a lesson"),
    Route("POST", "/forget/preview", Crystal.would_forget, "What forgetting would erase"),
    Route("POST", "/forget", Crystal.forget, "Erase what the preview showed"),
    Route("POST", "/forget/scrub", Crystal.scrub, "Wait until it is out of the files too"),
    Route("POST", "/forget/backups", Crystal.remove_backups, "Remove automatic backups"),
)
