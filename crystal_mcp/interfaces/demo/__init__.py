"""An invented history, for trying crystal without touching anything real."""
