"""Secrets of every kind, drawn from a seed so that none stands in the repository."""

from base64 import b64encode
from hashlib import sha512

# Made here, so that no scanner takes this file for a leak.
RANDOM = b64encode(sha512(b"crystal").digest(), b"Xy").decode()
SECRET = RANDOM[:36]
TOKEN = f"ghp_{SECRET}"
