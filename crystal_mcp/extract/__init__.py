"""Makes notes from conversations: by rules, or with a language model."""
