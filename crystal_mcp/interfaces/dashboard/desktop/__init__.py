"""`crystal desktop`: the dashboard in a window of its own."""
