"""Crystal's operations. Every interface only translates and formats them."""

from crystal_mcp.api.crystal import Crystal

__all__ = ["Crystal"]
