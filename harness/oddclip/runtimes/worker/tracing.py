"""For `fuzz`: the lines that a step reaches, the numbers that it compares, and the shapes that it makes.

Each is appended to a file as it is met, so that a fork, another Python and a process that dies all tell.
Operands are read from the line's source and the frame's variables. None of the step's code runs for that.

    L site                                  a line was reached
    C site.n left right modulus word        left % modulus (or left, if that is 0) was compared with right
    D site.n left 0 modulus                 left was divided by modulus
    S site.n size                           an axis of an array
"""

import ast
import json
import linecache
import operator
import os
import re
import sys
import threading
import zlib

MYPY = False
if MYPY:
    from typing import Any, Dict, Iterator, List, Tuple

FILE = "trace"
MOST_CALLS = 40  # of one function
MOST_LINES = 4000  # in those calls
MOST_READINGS = 8  # of one line
MOST_VARIABLES = 40
# Besides the standard library: code that is the same whatever the audio, and slow to follow.
_PASSED_OVER = re.compile(
    r"/(?:torch|numpy|scipy|numba|llvmlite|pandas|pyarrow|sklearn|sympy|omegaconf|hydra|antlr4|ruamel|yaml"
    r"|wrapt|tqdm|rich|fsspec|dill|pydantic|packaging|jinja2|lightning\w*|pytorch_lightning|huggingface_hub"
    r"|typing_extensions|soundfile|cffi|oddclip)[/.]"
)
_MAY_COMPARE = re.compile(r"[<>%]|[=!]=|//|\b(?:in|range|divmod|min|max)\b")
_AROUND = re.compile(
    r"^(?:(?:el)?if|while|assert|return|and|or|for .+? in)\b\s*|(?::|\b(?:and|or)|\\)?\s*(?:#.*)?$"
)
_ARITHMETIC = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
}  # type: Dict[Any, Any]  # fmt: skip
_ARRAYS = ("ndarray", "Tensor")
_TEXTS = (str, type(b"".decode()))


class Unreadable(Exception):
    """The value cannot be had without running the step's code."""


class Tracer(object):
    def __init__(self, folder):
        # type: (str) -> None
        self.descriptor = os.open(os.path.join(folder, FILE), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        self.passed_over = (os.path.dirname(os.__file__), os.path.dirname(os.path.abspath(__file__)), "<")
        self.files = {}  # type: Dict[str, bool]
        self.calls = {}  # type: Dict[Any, int]  # that are left, for each function
        self.lines = {}  # type: Dict[Any, int]
        self.sites = {}  # type: Dict[Tuple[Any, int], List[Any]]  # readings left, name, and nodes

    def start(self):
        # type: () -> None
        threading.settrace(self._call)
        sys.settrace(self._call)

    def _call(self, frame, _event, _argument):
        # type: (Any, str, Any) -> Any
        code = frame.f_code
        follows = self.files.get(code.co_filename)
        if follows is None:
            file = code.co_filename
            installed = file.partition("-packages")[2]
            is_idle = _PASSED_OVER.match(installed) if installed else file.startswith(self.passed_over)
            follows = self.files[file] = not is_idle
        if not follows:
            return None
        left = self.calls.get(id(code), MOST_CALLS)
        if not left or (code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"):
            return None
        self.calls[id(code)] = left - 1
        return self._line

    def _line(self, frame, event, argument):
        # type: (Any, str, Any) -> Any
        code = frame.f_code
        left = self.lines[id(code)] = self.lines.get(id(code), MOST_LINES) - 1
        if left < 0:
            frame.f_trace = None
            return None
        key = id(code), frame.f_lineno if event == "line" else 0
        site = self.sites.get(key) or self._first_met(code, key)
        if site[0]:
            site[0] -= 1
            try:
                if event == "line":
                    self._write(site[1], _readings(site[2], frame))
                elif event == "return":
                    self._write(site[1], _shapes(frame, argument))
            except Exception:
                site[0] = 0  # our trouble must not become the step's
        return self._line

    def _first_met(self, code, key):
        # type: (Any, Tuple[Any, int]) -> List[Any]
        place = os.path.basename(code.co_filename), code.co_name, code.co_firstlineno, key[1]
        name = "%x" % (zlib.crc32(repr(place).encode("ascii", "replace")) & 0xFFFFFFFF)
        nodes = _nodes(linecache.getline(code.co_filename, key[1])) if key[1] else []
        self.sites[key] = site = [MOST_READINGS if nodes or not key[1] else 0, name, nodes]
        self._append("L %s\n" % name)
        return site

    def _write(self, site, readings):
        # type: (str, Iterator[Tuple[str, Any, str]]) -> None
        self._append("".join("%s %s.%s %s\n" % (kind, site, number, text) for kind, number, text in readings))

    def _append(self, text):
        # type: (str) -> None
        try:
            if text:
                os.write(self.descriptor, text.encode("ascii"))
        except EnvironmentError:
            sys.settrace(None)  # the step closed the descriptor


def _nodes(line):
    # type: (str) -> List[Tuple[str, Any, Any]]
    """The pairs that a line compares or divides. A line that is a part of a statement may have none."""
    if not _MAY_COMPARE.search(line):
        return []
    try:
        tree = ast.parse(_AROUND.sub("", line.strip()))
    except (SyntaxError, ValueError):
        return []
    pairs = []  # type: List[Tuple[str, Any, Any]]
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare) and not isinstance(node.ops[0], (ast.Is, ast.IsNot)):
            operands = [node.left] + node.comparators
            for left, right in zip(operands, node.comparators):
                choices = right.elts if isinstance(right, (ast.Tuple, ast.List, ast.Set)) else [right]
                pairs += [("C", left, each) for each in choices]
        elif isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Mod, ast.FloorDiv)):
            pairs.append(("D", node.left, node.right))
        elif isinstance(node, ast.Call):
            call = getattr(node.func, "id", None), len(node.args)
            if call in (("range", 3), ("divmod", 2)):
                pairs.append(("D", node.args[-2], node.args[-1]))
            elif call in (("min", 2), ("max", 2)):
                pairs.append(("C", node.args[0], node.args[1]))
    return pairs[:12]


def _readings(nodes, frame):
    # type: (List[Tuple[str, Any, Any]], Any) -> Iterator[Tuple[str, Any, str]]
    scopes = frame.f_locals, frame.f_globals
    for number, (kind, first, second) in enumerate(nodes):
        try:
            left, right = _value(first, scopes), _value(second, scopes)
            if isinstance(left, _TEXTS) and isinstance(right, _TEXTS):
                word, text = (left, right) if _is_word(first, left, right) else (right, left)
                if kind == "C" and len(word) <= 40:
                    yield kind, number, "%d 0 0 %s" % (len(text), json.dumps(word))
            elif kind == "D":
                yield kind, number, "%r 0 %r" % (_number(left), _number(right))
            elif isinstance(first, ast.BinOp) and isinstance(first.op, ast.Mod):
                whole, modulus = (_number(_value(each, scopes)) for each in (first.left, first.right))
                yield kind, number, "%r %r %r" % (whole, _number(right), modulus)
            else:
                yield kind, number, "%r %r 0" % (_number(left), _number(right))
        except (Unreadable, ArithmeticError, LookupError, TypeError, ValueError):
            continue


def _is_word(node, value, other):
    # type: (Any, Any, Any) -> bool
    """Whether this one of two strings is what is looked for in the other."""
    return type(node).__name__ in ("Constant", "Str") or len(value) <= len(other)


def _shapes(frame, returned):
    # type: (Any, Any) -> Iterator[Tuple[str, Any, str]]
    named = sorted(frame.f_locals.items())[:MOST_VARIABLES] if frame.f_code.co_name != "<module>" else []
    for name, value in [("return", returned)] + named:
        if type(value).__name__ in _ARRAYS:
            for axis, size in enumerate(value.shape):
                yield (
                    "S",
                    "%x-%d" % (zlib.crc32(repr(name).encode("ascii", "replace")) & 0xFFFF, axis),
                    "%d" % size,
                )


def _value(node, scopes):
    # type: (Any, Any) -> Any
    kind = type(node).__name__
    if kind in ("Constant", "Num", "Str"):
        return ast.literal_eval(node)
    if kind == "Index":  # before Python 3.9
        return _value(node.value, scopes)
    if kind == "Name":
        return scopes[0][node.id] if node.id in scopes[0] else scopes[1][node.id]
    if kind == "Attribute":
        owner = _value(node.value, scopes)
        if type(owner).__name__ in _ARRAYS and node.attr in ("shape", "ndim", "size"):
            return getattr(owner, node.attr)
        return _own_attributes(owner)[node.attr]
    if kind == "Subscript":
        owner = _value(node.value, scopes)
        if type(owner) in (list, tuple, dict) or type(owner).__name__ == "Size":
            return owner[_value(node.slice, scopes)]
    if kind == "UnaryOp" and isinstance(node.op, ast.USub):
        return -_number(_value(node.operand, scopes))
    if kind == "BinOp" and type(node.op) in _ARITHMETIC:
        left, right = (_number(_value(each, scopes)) for each in (node.left, node.right))
        return _ARITHMETIC[type(node.op)](left, right)
    if kind == "Call" and not node.keywords:
        return _called(node.func, [_value(each, scopes) for each in node.args], scopes)
    raise Unreadable()


def _own_attributes(owner):
    # type: (Any) -> Any
    try:
        return object.__getattribute__(owner, "__dict__")
    except AttributeError:
        raise Unreadable()


def _called(function, arguments, scopes):
    # type: (Any, List[Any], Any) -> Any
    name = getattr(function, "id", None)
    if isinstance(function, ast.Attribute):
        owner = _value(function.value, scopes)
        if type(owner).__name__ == "Tensor" and function.attr in ("size", "numel", "dim"):
            return getattr(owner, function.attr)(*arguments)
        if _is_plain(owner) and function.attr in ("get", "split", "strip", "lower", "upper"):
            return getattr(owner, function.attr)(*arguments)
    elif name == "len" and (_is_plain(arguments[0]) or type(arguments[0]).__name__ in _ARRAYS):
        return len(arguments[0])
    elif name in ("min", "max", "sum"):
        values = arguments[0] if len(arguments) == 1 and _is_plain(arguments[0]) else arguments
        return {"min": min, "max": max, "sum": sum}[name]([_number(each) for each in values])  # type: ignore[operator]
    elif name in ("abs", "int", "float"):
        return {"abs": abs, "int": int, "float": float}[name](_number(arguments[0]))  # type: ignore[operator]
    raise Unreadable()


def _is_plain(value):
    # type: (Any) -> bool
    return type(value) in (list, tuple, dict, set, bytes) + _TEXTS


def _number(value):
    # type: (Any) -> Any
    kind = type(value)
    if kind.__name__ == "Tensor" and not value.dim() and value.device.type == "cpu":
        value = value.detach().item()
    elif kind.__module__ == "numpy" and not value.shape:
        value = value.item()
    if type(value) not in (int, float):
        raise Unreadable()
    return value
