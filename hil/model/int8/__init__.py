"""What `precision = "int8"` adds to a model: which layers it applies to, how the board stores their
weights, and a reference that rounds as the board does. docs/int8.md describes the scheme."""
