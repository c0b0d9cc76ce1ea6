"""The state folder: what the exporter remembers across restarts, in one SQLite file."""
