"""Plain functions on text and JSON, which know nothing of the store or of any tool."""
