"""Changing what a store holds: read, derive, commit; check, rebuild, forget and prune."""
