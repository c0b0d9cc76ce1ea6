"""The metric families, each one record, and their exposition."""
