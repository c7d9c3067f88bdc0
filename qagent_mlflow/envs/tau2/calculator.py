"""Guards tau2's calculator. It is Python's eval, which one large power can keep busy for hours."""

import ast

LARGEST_EXPONENT = 1000


def is_too_large(expression: str) -> bool:
    try:
        tree = ast.parse(expression.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # tau2 has its own complaint.
        return False
    return any(_powers(power.left) or not _is_small(power.right) for power in _powers(tree))


def _powers(tree: ast.AST) -> list[ast.BinOp]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)]


def _is_small(node: ast.expr) -> bool:
    while isinstance(node, ast.UnaryOp):
        node = node.operand
    value = node.value if isinstance(node, ast.Constant) else None
    return isinstance(value, int | float) and value <= LARGEST_EXPONENT
