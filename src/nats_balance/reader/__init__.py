"""The one reader of a live cluster, for every command and for the exporter."""
