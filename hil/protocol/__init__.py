"""Frames, and a typed client for the serial protocol of docs/protocol.md."""
