"""Language models and remote embedders. Pydantic AI loads only when a model is first asked."""
