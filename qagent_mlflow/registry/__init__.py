"""Registered versions: their stacks, their tags and their promotions."""
