"""The `chat` annotator, in this process or behind a server."""
