"""Guesses the next tokens of a reply from the conversation so far.

Agents repeat themselves: call syntax, ids, a failing call ten times over. One forward pass checks several
guessed tokens for little more than the cost of one. A guess is kept only where the model chose the same
token, so the reply is unchanged.
"""

# (tokens that must match, tokens to guess): a longer match earns a longer guess.
_LADDER = ((24, 12), (8, 6), (3, 3))


def guess(history: list[int], limit: int) -> list[int]:
    """Return what followed the latest earlier occurrence of the history's last tokens."""
    # As text, for the speed of str.rfind. Every vocabulary fits in the Unicode range.
    text = "".join(map(chr, history))
    for matched, guessed in _LADDER:
        start = text.rfind(text[-matched:], 0, len(text) - 1)
        if start >= 0:
            return history[start + matched : start + matched + min(guessed, limit)]
    return []
