"""The data exports of ChatGPT and Claude.ai, which are imported by path."""
