"""Convert LaTeX to MathML with TeX-like spacing, in segments that can wrap on a narrow screen."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from markupsafe import Markup
lazy from latex2mathml.converter import convert_to_element

_ALLOWED_ATTRIBUTES = {"displaystyle", "fence", "form", "linethickness", "mathvariant", "stretchy", "width"}
_SCRIPT_TAGS = {"msub", "msup", "msubsup", "munder", "mover", "munderover"}
_RELATIONS = set("=≠≤≥<>→⇒⟹⇔⟺∝⊇⊆≈∼")
_SIGNS = set("+−±")
_OPENING_BRACKETS = set("([{⟨⌈⌊")
_CLOSING_BRACKETS = set(")]}⟩⌉⌋")
_UNSPACED_OPERATORS = {"|", "‖", "∥", "/"}
_THIN_SPACE = "0.17em"
_WIDE_SPACES = ("1em", "2em")
_BRACKET_PENALTY = 3
# The converter's set-difference glyph is missing from most fonts.
_GLYPH_SUBSTITUTIONS = str.maketrans("⧵", "∖")
# The approximate width of a mobile screen.
_MAX_SEGMENT_CHARACTERS = 22


def to_mathml(latex: str) -> Markup:
    """Convert `latex`, which may be user-supplied. Only MathML structure is retained, and all text is escaped."""
    try:
        root = convert_to_element(latex, display="block")
    except Exception:  # The converter has a dozen error classes and no common base.
        return Markup("<code>{}</code>").format(latex)
    for element in root.iter():
        _sanitize_element(element)
    for row in list(root.iter("mrow")):
        row[:] = list(_insert_spacing(list(row)))
    markup = Markup("")
    for statement in _split_statements(_flatten_wide_groups(root)):
        segments = Markup("").join(_serialize_segment(segment) for segment in _split_segments(statement))
        markup += Markup("<span>{}</span>").format(segments)
    return markup


def _sanitize_element(element: Element) -> None:
    if not re.fullmatch("m[a-z]+", element.tag):
        element.tag = "mrow"
    element.text = html.unescape(element.text or "").translate(_GLYPH_SUBSTITUTIONS)
    element.attrib = {name: value for name, value in element.attrib.items() if name in _ALLOWED_ATTRIBUTES}
    if element.tag == "mi" and element.text in _SIGNS | _RELATIONS | {":"}:
        element.tag = "mo"
    is_word = len(element.text) > 1 and element.text.isalpha()
    if element.tag == "mo" and (element.text in _UNSPACED_OPERATORS or is_word):
        # Browsers would space these as relations.
        element.attrib |= {"lspace": "0", "rspace": "0"}


def _get_base_symbol(element: Element) -> str:
    """Return the text of `element`, without any subscript or superscript."""
    base = element[0] if element.tag in _SCRIPT_TAGS and len(element) else element
    return (base.text or "") if base.tag in ("mi", "mo") else ""


def _is_function(element: Element) -> bool:
    """Return whether `element` is a function name such as log, or sech with an exponent."""
    return len(_get_base_symbol(element)) > 1 and _get_base_symbol(element).isalpha()


def _is_operand(element: Element, brackets: set[str]) -> bool:
    if element.tag == "mo" and not _is_function(element):
        return element.text in brackets
    return element.tag != "mspace"


def _insert_spacing(row: list[Element]) -> Iterator[Element]:
    """Yield `row` with TeX's spacing, which MathML omits: thin around a function name, none after a unary minus."""
    for index, element in enumerate(row):
        if index:
            previous = row[index - 1]
            follows_name = _is_function(previous) and _is_operand(element, set())
            precedes_name = _is_function(element) and _is_operand(previous, _CLOSING_BRACKETS)
            if follows_name or precedes_name:
                yield Element("mspace", width=_THIN_SPACE)
            if element.tag == "mo" and element.text in _SIGNS | _RELATIONS:
                is_unary = element.text in _SIGNS and not _is_operand(previous, _CLOSING_BRACKETS | _UNSPACED_OPERATORS)
                element.set("form", "prefix" if is_unary else "infix")
        yield element


def _estimate_width(element: Element) -> float:
    """Return the approximate width of `element` in characters."""
    child_widths = [_estimate_width(child) for child in element]
    if element.tag == "mfrac":
        return max(child_widths, default=0)
    if element.tag in _SCRIPT_TAGS and child_widths:
        return child_widths[0] + 0.7 * max(child_widths[1:], default=0)
    spacing = 1 if element.text in _RELATIONS | _SIGNS else 0
    return len(element.text or "") + spacing + sum(child_widths)


def _flatten_wide_groups(group: Element) -> Iterator[Element]:
    """Yield the children of `group`, recursively flattening any child group wider than one line."""
    for element in group:
        if element.tag == "mrow" and _estimate_width(element) > _MAX_SEGMENT_CHARACTERS:
            yield from _flatten_wide_groups(element)
        else:
            yield element


def _split_statements(elements: Iterable[Element]) -> Iterator[list[Element]]:
    """Split `elements` at wide spaces. A statement moves to a new line before it breaks internally."""
    statement: list[Element] = []
    for element in elements:
        statement.append(element)
        if element.tag == "mspace" and element.get("width") in _WIDE_SPACES:
            yield statement
            statement = []
    yield statement


def _split_segments(row: list[Element]) -> Iterator[list[Element]]:
    """Split `row` at minimum-penalty breaks until each segment fits, since browsers never wrap a formula."""
    if len(row) < 2 or sum(map(_estimate_width, row)) <= _MAX_SEGMENT_CHARACTERS:
        yield row
        return
    penalties = dict(_generate_break_penalties(row))
    break_index = min(penalties, key=lambda index: (penalties[index], abs(index - len(row) / 2)))
    yield from _split_segments(row[:break_index])
    yield from _split_segments(row[break_index:])


def _generate_break_penalties(row: list[Element]) -> Iterator[tuple[int, float]]:
    """Yield the index and the penalty of a break before each element except the first.

    The penalty is lowest at a relation, then at a sign, and increases with the bracket depth.
    """
    depth = 0
    for index, (previous, element) in enumerate(pairwise(row), start=1):
        if _get_base_symbol(previous) in _OPENING_BRACKETS:
            depth += 1
        elif _get_base_symbol(previous) in _CLOSING_BRACKETS:
            depth -= 1
        if _get_base_symbol(element) in _RELATIONS:
            penalty = 0
        elif element.get("form") == "infix" or _get_base_symbol(previous) == ",":
            penalty = 1
        elif (
            _is_operand(previous, _CLOSING_BRACKETS)
            and _is_operand(element, _OPENING_BRACKETS)
            and not _is_function(previous)
        ):
            penalty = 2
        else:
            penalty = 10
        yield index, penalty + _BRACKET_PENALTY * depth


def _serialize_segment(segment: list[Element]) -> Markup:
    formula = Element("math", displaystyle="true")
    formula.extend(segment)
    return Markup(ElementTree.tostring(formula, encoding="unicode", short_empty_elements=False))
