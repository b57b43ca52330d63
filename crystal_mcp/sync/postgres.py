"""All that is said to PostgreSQL. Only this module imports psycopg.

The calls block, and run in a thread: psycopg's asynchronous ones refuse Windows' event loop.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import json

from crystal_mcp.errors import InvalidInput
from crystal_mcp.models.sync import Choice, SyncError
from crystal_mcp.sync.address import MALFORMED, Address
from crystal_mcp.sync.entries import Arrival, Entry

try:
    import psycopg
    from psycopg import conninfo, errors, sql
except ImportError:
    raise SyncError(
        "Sync needs psycopg. Install crystal again with the extra `sync`; in a clone, run "
        "`uv tool install --force '.[sync]'` or `pip install '.[sync]'`."
    ) from None

SCHEMA = Path(__file__).with_name("schema.sql")
VERSION = 2
"""What `SCHEMA` sets. A client refuses a server with any other."""
OLDEST_SERVER = 14
ENTRIES_AT_ONCE = 2000
BYTES_AT_ONCE = 16 << 20
# So that a network that went silent is noticed within a minute. The URL can set others.
DEFAULTS = {
    "application_name": "crystal",
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
_THIS_MACHINE = re.compile(r"|localhost|127(\.\d+){3}|::1|[/@].*", re.I)
_COLUMNS = ", ".join(Entry._fields)


class Server:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self.member: str = self._value("SELECT session_user::text")

    def prepare(self, members: Sequence[str]) -> None:
        """Create the schema, and let roles in. It can be repeated."""
        if self._connection.info.server_version < OLDEST_SERVER * 10_000:
            raise SyncError(f"Sync needs PostgreSQL {OLDEST_SERVER} or later.")
        with self._connection.transaction():
            self._value("SELECT pg_advisory_xact_lock(hashtext('crystal schema'))")
            if self._value("SELECT to_regclass('crystal.about')"):
                self._database_id()
            else:
                self._connection.execute(SCHEMA.read_bytes())
            for member in members:
                # The word `public` would let in every role there is.
                if not self._value("SELECT 1 FROM pg_roles WHERE rolname = %s", member):
                    raise InvalidInput(f"There is no role {member!r}. Create it with CREATE ROLE.")
                grant = sql.SQL("GRANT USAGE ON SCHEMA crystal TO {}")
                self._connection.execute(grant.format(sql.Identifier(member)))

    def identity(self) -> str:
        """Which database this is, and who is asking. Raises unless the versions agree."""
        try:
            id = self._database_id()
        except errors.UndefinedTable:
            raise SyncError("The database is not prepared. Run `crystal sync init URL`.") from None
        except errors.InsufficientPrivilege:
            raise SyncError(
                f"The role {self.member} is not a member. The database's owner can add it with "
                f"`crystal sync init URL --member {self.member}`."
            ) from None
        return f"{id} {self.member}"

    def last_commit(self) -> str | None:
        id: str | None = self._value(
            "SELECT id::text FROM crystal.commits ORDER BY position DESC LIMIT 1"
        )
        return id

    def has_commit(self, id: str) -> bool:
        return bool(self._value("SELECT 1 FROM crystal.commits WHERE id = %s::uuid", id))

    def choices(self) -> dict[Choice, str]:
        """The user's sharing choices, each with its version."""
        select = """SELECT version::text, project, name, audience, conversations
            FROM crystal.choices WHERE member = session_user"""
        return {Choice(*row[1:]): row[0] for row in self._connection.execute(select)}

    def choose(self, choice: Choice, notes: Sequence[Entry] = ()) -> None:
        """No other machine learns of the choice before the server has these `notes`."""
        if choice.audience == "nobody":  # it may never have been shared
            choice = replace(choice, name="")
        with self._connection.transaction():
            # So that a laptop that falls asleep here holds its locks only briefly.
            self._connection.execute("SET LOCAL idle_in_transaction_session_timeout = '20s'")
            if choice.audience == "team":
                # Or the team would get every revision that was sent while it was private.
                forget = """SELECT crystal.choose(project, '', 'nobody', false) FROM crystal.choices
                    WHERE (member, project, audience) = (session_user, %s, 'private')"""
                self._value(forget, choice.key)
            self._value("SELECT crystal.choose(%s, %s, %s, %s)", *vars(choice).values())
            for start in range(0, len(notes), ENTRIES_AT_ONCE):
                self.add(notes[start : start + ENTRIES_AT_ONCE])

    def after(self, position: int) -> list[Arrival]:
        # A scan for each reader, so that other members' private rows cost nothing.
        select = f"""SELECT position, author, {_COLUMNS} FROM (
            SELECT *, sum(octet_length(body)) OVER (ORDER BY position) - octet_length(body) AS ahead
            FROM (
                SELECT page.* FROM unnest(ARRAY['', session_user::text]) readers (name), LATERAL (
                    SELECT * FROM crystal.entries WHERE reader = name AND position > %s
                    ORDER BY position LIMIT {ENTRIES_AT_ONCE}
                ) page ORDER BY position LIMIT {ENTRIES_AT_ONCE}
            ) merged
        ) sized WHERE ahead < {BYTES_AT_ONCE} ORDER BY position"""
        found = self._connection.execute(select, [position]).fetchall()
        return [Arrival(row[0], row[1], Entry(*row[2:])) for row in found]

    def team_histories(self) -> list[list[tuple[int, Arrival]]]:
        """The entries of each of the member's team notes that has several, with their commits."""
        select = f"""SELECT (SELECT max(c.position) FROM crystal.commits c
                WHERE c.position < revised.position), position, author, {_COLUMNS}
            FROM (
                SELECT *, count(*) OVER (PARTITION BY subject) AS entries FROM crystal.entries
                WHERE owner = session_user AND kind = 'note' AND reader = ''
            ) revised WHERE entries > 1 ORDER BY position"""
        histories = defaultdict(list)
        for commit, position, author, *columns in self._connection.execute(select):
            entry = Entry(*columns)
            histories[entry.subject].append((commit, Arrival(position, author, entry)))
        return list(histories.values())

    def add(self, entries: Sequence[Entry]) -> None:
        """One statement, so that a laptop that falls asleep holds no lock. It can be repeated."""
        values = ", ".join(f"entry ->> {index}" for index in range(len(Entry._fields)))
        insert = f"""INSERT INTO crystal.entries ({_COLUMNS}) SELECT {values}
            FROM jsonb_array_elements(%s::jsonb) entry ON CONFLICT DO NOTHING"""
        if entries:
            self._connection.execute(insert, [json.encode(entries).decode()])

    def mask(self, arrivals: Sequence[Arrival]) -> None:
        """Replace the text of entries, unless they have changed since they were read."""
        for position, _, entry in arrivals:
            self._value(
                "SELECT crystal.mask(%s, %s, %s, %s, %s, %s, %s)",
                *(entry.owner, entry.subject, entry.kind, entry.part, position),
                *(entry.body, entry.evidence),
            )

    def mask_together(self, arrivals: Sequence[Arrival]) -> None:
        """They move to the end of the log, so all move or none does."""
        with self._connection.transaction():
            self._connection.execute("SET LOCAL idle_in_transaction_session_timeout = '20s'")
            self.mask(arrivals)

    def listen(self) -> None:
        for reader in "", self.member:
            channel = sql.Identifier(self._value("SELECT crystal.channel(%s)", reader))
            self._connection.execute(sql.SQL("LISTEN {}").format(channel))

    def has_news(self, seconds: float) -> bool:
        return bool(list(self._connection.notifies(timeout=seconds, stop_after=1)))

    def _database_id(self) -> str:
        [(id, version)] = self._connection.execute("SELECT id::text, version FROM crystal.about")
        if version != VERSION:
            advice = "Upgrade crystal and restart it" if version > VERSION else "Use a new database"
            raise SyncError(
                f"The shared schema has version {version}, and this crystal knows version "
                f"{VERSION}. {advice}."
            )
        return str(id)

    def _value(self, query: str, *values: object) -> Any:
        row = self._connection.execute(query, values).fetchone()
        return row[0] if row else None


@contextmanager
def connected(address: Address) -> Iterator[Server]:
    """A connection. Errors are raised without their cause, which could show the password."""
    try:
        settings: dict[str, Any] = DEFAULTS | conninfo.conninfo_to_dict(address.url)
    except (psycopg.Error, ValueError):
        raise InvalidInput(MALFORMED) from None
    try:
        settings["client_encoding"] = "utf8"
        needs_tls = _is_remote(settings) and not _names_a_mode(settings)
        if needs_tls:
            settings["sslmode"] = "require"  # libpq's default falls back to plain text
        with closing(psycopg.connect(autocommit=True, **settings)) as connection:
            # The schema's checks must see what committed while they waited for a lock.
            # And until a large push is analysed, the planner would sort the table for each page.
            connection.execute(
                """SET default_transaction_isolation = 'read committed';
                SET lock_timeout = '30s'; SET jit = off;
                SET enable_seqscan = off; SET enable_bitmapscan = off"""
            )
            yield Server(connection)
    except psycopg.Error as error:
        said = address.scrubbed(str(error)).strip().partition("\n")[0].rstrip(".")
        if needs_tls and "SSL" in said:
            said += ". Turn on TLS there, or add ?sslmode=disable to the URL on a network you trust"
        raise SyncError(
            f"Cannot sync with {address.shown}: {said}. Local work is not affected."
        ) from None


def _is_remote(settings: dict[str, Any]) -> bool:
    hosts = f"{_setting(settings, 'host')},{_setting(settings, 'hostaddr')}".split(",")
    return not all(map(_THIS_MACHINE.fullmatch, hosts))


def _names_a_mode(settings: dict[str, Any]) -> bool:
    """A service file may name a stricter one."""
    return bool(_setting(settings, "sslmode") or _setting(settings, "service"))


def _setting(settings: dict[str, Any], name: str) -> str:
    return str(settings.get(name) or os.environ.get(f"PG{name.upper()}", ""))
