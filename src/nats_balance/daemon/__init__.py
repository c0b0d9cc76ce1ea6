"""The long-running exporter: the poll loop, the clock and signals."""
