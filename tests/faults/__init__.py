"""Replicated groups under faults, with a checker over what the clients saw: docs/fault-suite.md."""
