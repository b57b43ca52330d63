"""Runs the scrub that follows forgetting: one at a time, and off the event loop."""

from crystal_mcp.errors import StoreError
from crystal_mcp.store import unscrubbed
from crystal_mcp.store.pool import Store
from crystal_mcp.system import threads

LOCK = "scrub.lock"


async def run(store: Store) -> bool:
    if not await store.read(unscrubbed.first):
        return False
    from crystal_mcp.forgetting import scrubbing
    from crystal_mcp.system.locks import holding

    async with holding(store.folder / LOCK, retry_seconds=0.05):
        try:
            await threads.stoppable(scrubbing.run, store.folder)
        except StoreError as error:
            raise StoreError(
                f"What was forgotten may still be in the store's files. {error} "
                "`crystal forget` alone then finishes the job."
            ) from error
    return True
