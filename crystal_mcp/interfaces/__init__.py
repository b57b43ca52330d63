"""The ways in. Each only translates a request for `api`, and formats its result."""
