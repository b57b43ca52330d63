"""Whether Codex will run a hook. Trust is the user's to give, so it is only ever read."""

import hashlib
import json
import re
from pathlib import Path

from crystal_mcp.interfaces.clients.files import Values
from crystal_mcp.interfaces.clients.hooks import Installed
from crystal_mcp.text.values import dig

DEFAULT_SECONDS = 600


def is_trusted(hook: Installed, hooks_file: Path, settings: Values) -> bool:
    """Codex keeps a digest of each hook that the user approved, under the hook's position."""
    event = re.sub("(?<=.)(?=[A-Z])", "_", hook.event).lower()
    handler = {"async": False, "timeout": DEFAULT_SECONDS} | hook.handler
    identity = hook.group | {"event_name": event, "hooks": [handler]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    digest = "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()
    group, index = hook.position
    # It follows links in the path only when CODEX_HOME is set.
    files = hooks_file, hooks_file.parent.resolve() / hooks_file.name
    states = (dig(settings, "hooks", "state", f"{file}:{event}:{group}:{index}") for file in files)
    return any(
        dig(state, "trusted_hash") == digest and dig(state, "enabled") is not False
        for state in states
    )
