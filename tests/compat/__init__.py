"""Scenarios that the official Java and Go clients play against Ramjet, or against Apache.

    pytest tests/compat [--server=ramjet|apache4|apache5] [--jobs=N]

Each scenario is written once, in Python, and operates the real clients through small drivers.
"""
