"""The REST API. Its server, description and client follow from `interfaces.operations`."""
