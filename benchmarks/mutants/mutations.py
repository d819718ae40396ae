"""Lists the small changes that can be made to a C file, from tree-sitter's syntax tree of it.

Mull cannot narrow a type, and universalmutator matches text, so most of its mutants do not
compile."""

from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_c
from tree_sitter import Language, Node, Parser

KINDS = ("narrowed type", "dropped statement", "changed constant", "changed operator")

_NARROWER = {
    "uint64_t": "uint32_t", "uint32_t": "uint16_t", "uint16_t": "uint8_t",
    "int64_t": "int32_t", "int32_t": "int16_t", "int16_t": "int8_t",
}  # fmt: skip
_OTHER_OPERATOR = {
    "<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==", "&&": "||", "||": "&&",
    "+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "<<": ">>", ">>": "<<", "&": "|", "|": "&",
    "+=": "=", "-=": "+=", "|=": "=", "!": "",
}  # fmt: skip
_DROPPABLE = ("expression_statement", "break_statement", "continue_statement")


@dataclass(frozen=True)
class Mutation:
    kind: str
    start: int  # in bytes
    old: str
    new: str
    line: int
    function_lines: range

    def applied_to(self, source: bytes) -> bytes:
        end = self.start + len(self.old.encode())
        return source[: self.start] + self.new.encode() + source[end:]


def mutations_of(source: bytes) -> list[Mutation]:
    """Returns every mutation within the bodies of the file's functions."""
    root = Parser(Language(tree_sitter_c.language())).parse(source).root_node
    return [
        Mutation(kind, at.start_byte, _text(at), new, at.start_point.row + 1, _lines(function))
        for function in _descendants(root)
        if function.type == "function_definition"
        for node in _descendants(function.children[-1])
        for kind, at, new in _changes(node)
    ]


def _changes(node: Node) -> Iterator[tuple[str, Node, str]]:
    narrowed, dropped, constant, operator = KINDS
    counts_a_loop = node.parent and node.parent.type == "for_statement"  # which is seldom long
    if node.type in ("declaration", "cast_expression") and not counts_a_loop:
        named = node.child_by_field_name("type")
        is_pointer = any("pointer_declarator" in each.type for each in _descendants(node))
        if named and not is_pointer and _text(named) in _NARROWER:
            yield narrowed, named, _NARROWER[_text(named)]
    if node.type in _DROPPABLE and not _text(node).startswith(("(void)", ";")):
        yield dropped, node, ";"
    if node.type == "number_literal":
        is_float = "." in _text(node) or "p" in _text(node)
        yield constant, node, f"({_text(node)} {'* 2 + 0.001f' if is_float else '+ 1'})"
    if node.type in ("binary_expression", "assignment_expression", "unary_expression"):
        sign = node.child_by_field_name("operator")
        if sign and _text(sign) in _OTHER_OPERATOR:
            yield operator, sign, _OTHER_OPERATOR[_text(sign)]


def _descendants(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _descendants(child)


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def _lines(node: Node) -> range:
    return range(node.start_point.row + 1, node.end_point.row + 2)
