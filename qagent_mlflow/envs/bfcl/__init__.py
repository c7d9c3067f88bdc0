"""BFCL's multi-turn sets, played with the data, environments and checker of its makers' wheel."""
