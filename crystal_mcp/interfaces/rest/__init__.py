"""The REST API: one table of routes, from which server, description and client follow."""
