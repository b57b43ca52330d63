"""Short hashes that stand for a text or an id in the store."""

from hashlib import sha1


def fingerprint(data: bytes) -> int:
    """A 63-bit hash. SHA-1 is the fastest that Python has, as processors run it themselves."""
    return int.from_bytes(sha1(data, usedforsecurity=False).digest()[:8]) >> 1


def key_of(id: str) -> int:
    return fingerprint(id.encode())
