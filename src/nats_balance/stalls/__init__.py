"""Times each server between polls, and tells its stalls from other silences."""
