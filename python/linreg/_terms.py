"""A formula's text as terms of factors. formulaic parses it; this adds awkward names, and errors that show a place."""

import ast
import copy
import keyword
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from ._frames import nearest
from ._summary import _printable

# formulaic hands the inside of a call to Python, which cannot take names such as `yield` or Solar.R. So each of those
# is first replaced by this letter and a number.
_ALIAS = "\u01c2"
_WORDS = re.compile(r"""(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`(?P<quoted>[^`]*)`|(?P<bare>[\w.]+)""")
_NUMBER_OR_DOT = re.compile(r"[\d.]+")

# A factor that calls one of these makes gaps, or fills them, on purpose.
_ABOUT_GAPS = frozenset(
    "lag shift diff pct_change rolling expanding nan mask fillna ffill bfill interpolate nan_to_num "
    "isna isnull isnan notna notnull".split()
)


@dataclass
class Factor:
    """A column, or a Python expression of columns. A fit adds what is needed to compute it alike for new rows."""

    name: str
    code: str | None = None
    # The column behind each variable of the code, and whether it is read within C(), where integers stay integers.
    variables: dict[str, tuple[str, bool]] = field(default_factory=dict)
    minds_gaps: bool = False
    state: dict[str, Any] = field(default_factory=dict)  # Of transforms such as `center` and `poly`.
    levels: list[Any] | None = None

    @property
    def columns(self) -> list[str]:
        return [self.name] if self.code is None else list(dict.fromkeys(name for name, _ in self.variables.values()))


# A term's factors. Text stands for a number, by which formulaic scales the term.
Term = list[Factor | str]


@dataclass
class Terms:
    targets: list[Factor]
    terms: list[Term]
    intercept: bool
    absorbed: list[Factor]


class _Variables(ast.NodeTransformer):
    """Gives each column a variable of its own, so that one named exp or C does not hide that function."""

    def __init__(self, parser: "Parser", factor: Factor) -> None:
        self._parser, self._factor, self._in_category = parser, factor, False

    def _variable(self, column: str) -> ast.Name:
        name = f"_column_{len(self._factor.variables)}"
        self._factor.variables[name] = column, self._in_category
        return ast.Name(name)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id.startswith(_ALIAS) or node.id in self._parser.columns or node.id not in self._parser.known:
            return self._variable(self._parser.column(node.id))
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name):
            return self.generic_visit(node)
        function, outer = node.func, self._in_category
        if function.id == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            return self._variable(self._parser.column(str(node.args[0].value)))
        if function.id not in self._parser.known:
            why = f"there is no function {function.id!r}; the nearest are {nearest(function.id, self._parser.known)}"
            raise self._parser.error_at_name(function.id, f"{why}. Give your own in `context`")
        self._in_category = outer or function.id == "C"
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(argument) for argument in node.keywords]
        self._in_category = outer
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.BitXor) and isinstance(node.right, ast.Constant):
            raise self._parser.error(self._parser.text.find("^"), "within a call, a power is written **")
        return self.generic_visit(node)


class Parser:
    """`columns` are the frame's, and `known` are the names of functions and other values."""

    def __init__(self, text: str, columns: Collection[str], known: Collection[str]) -> None:
        self.text, self.columns, self.known = text, columns, known
        self._aliases: dict[str, str] = {}  # By column.
        self._names: dict[str, tuple[str, str]] = {}  # By alias: the column, and how a term's name writes it.
        self._factors: dict[str, Factor] = {}
        self._aliased = _WORDS.sub(self._replace, text)

    def _alias(self, name: str, written: str) -> str:
        if name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name):
            return name
        alias = self._aliases.setdefault(name, f"{_ALIAS}{len(self._aliases)}")
        self._names.setdefault(alias, (name, written))
        return alias

    def _replace(self, word: re.Match[str]) -> str:
        """It keeps the length, so that places in the two texts agree."""
        if word["quoted"] is not None:
            return self._alias(word["quoted"], word[0]).rjust(len(word[0]))
        is_column = word["bare"] in self.columns and not _NUMBER_OR_DOT.fullmatch(word[0])
        return self._alias(word[0], word[0]).rjust(len(word[0])) if is_column else word[0]

    def error(self, place: int, why: str) -> ValueError:
        mark = " " * len(_printable(self.text[:place])) + "^"
        return ValueError(f"at character {place + 1} of the formula, {why}\n  {_printable(self.text)}\n  {mark}")

    def error_at_name(self, name: str, why: str) -> ValueError:
        places = (word.start() for word in _WORDS.finditer(self.text) if name in (word["quoted"], word["bare"]))
        return self.error(next(places, max(self.text.find(name), 0)), why)

    def column(self, word: str) -> str:
        name = self._names[word][0] if word in self._names else word
        if name not in self.columns:
            raise self.error_at_name(
                name, f"there is no column {name!r}; the nearest are {nearest(name, self.columns)}"
            )
        return name

    def _parts(self, dot: list[str]) -> tuple[Any, tuple[Any, ...]]:
        """formulaic's terms for the left side, and for each part of the right."""
        available = {"__formulaic_variables_available__": [self._alias(name, name) for name in dot]}
        try:
            self._check_tokens()
            parsed: Any = Formula(self._aliased, _context=available)
        except FormulaicError as error:
            why, _, marked = str(error).partition("\n\n")
            why = self._restored(why[:1].lower() + why[1:])
            raise self.error(marked.index("⧛") if "⧛" in marked else len(self.text), why) from None
        except (AttributeError, StopIteration, SyntaxError, TypeError) as error:  # formulaic trips over these.
            raise ValueError(
                f"the formula {self.text!r} has unpaired brackets, or an operator with no terms"
            ) from error
        if not hasattr(parsed, "lhs") or isinstance(parsed.lhs, tuple):
            raise self.error(0, "expected the target and then '~'")
        return parsed.lhs, parsed.rhs if isinstance(parsed.rhs, tuple) else (parsed.rhs,)

    def _check_tokens(self) -> None:
        """formulaic lets a misspelt name be taken away, reads x**2 as x, and gives no place for an error in a call."""
        follows_factor = False
        for token in tokenize(self._aliased):
            if follows_factor and token.token in ("**", "^"):
                why = "a power goes in I(), as in I(x**2), and an interaction is written with ':'"
                raise self.error(token.source_start, why)
            follows_factor = token.kind in (token.Kind.NAME, token.Kind.PYTHON)
            if token.kind is token.Kind.NAME:
                self.column(token.token)
            elif token.kind is token.Kind.PYTHON:
                try:
                    ast.parse(token.token.strip(), mode="eval")
                except SyntaxError as error:
                    start = self._aliased.index(token.token.strip(), token.source_start)
                    raise self.error(start + max((error.offset or 1) - 1, 0), error.msg) from None

    def _restored(self, text: str) -> str:
        return re.sub(_ALIAS + r"\d+", lambda alias: self._names.get(alias[0], ("", alias[0]))[1], text)

    def _factor(self, parsed: Any) -> Factor | str:
        expression: str = parsed.expr
        if parsed.eval_method.value == "literal":
            return expression
        if expression in self._factors:
            return self._factors[expression]
        if parsed.eval_method.value == "lookup":
            factor = Factor(self.column(expression))
        else:
            factor = Factor(self._restored(expression))
            factor.code = ast.unparse(_Variables(self, factor).visit(ast.parse(expression, mode="eval")))
            factor.minds_gaps = not _ABOUT_GAPS.isdisjoint(re.findall(r"\w+", factor.code))
        return self._factors.setdefault(expression, factor)

    def _lone_factors(self, terms: Any, role: str) -> list[Factor]:
        factors = []
        for term in terms:
            factor = self._factor(term.factors[0])
            if len(term.factors) > 1 or isinstance(factor, str):
                raise ValueError(f"{role} must be a column or a call, not {self._restored(str(term))!r}")
            factors.append(factor)
        return factors

    def parse(self, reserved: Collection[str]) -> Terms:
        """A dot stands for the columns that are not `reserved`, absorbed, or on the left side."""
        has_dot = any(word[0] == "." for word in _WORDS.finditer(self.text))
        left, right = self._parts(list(self.columns) if has_dot else [])
        if len(right) > 2:
            raise self.error(self._aliased.rindex("|"), "expected '+' between absorbed categories")
        targets = self._lone_factors(left, "a target")
        if not targets:
            raise self.error(0, "expected the target and then '~'")
        after_bar = [term for part in right[1:] for term in part if term.degree > 0]
        # Copies, since a column that is also in a term has levels here and need not there.
        absorbed = copy.deepcopy(self._lone_factors(after_bar, "an absorbed category"))
        if right[1:] and not absorbed:
            raise self.error(len(self.text), "expected a category to absorb")
        if has_dot:
            taken = {*reserved, *(column for factor in targets + absorbed for column in factor.columns)}
            right = self._parts([name for name in self.columns if name not in taken])[1]
        terms = [[self._factor(factor) for factor in term.factors] for term in right[0] if term.degree > 0]
        intercept = len(terms) < len(right[0]) or bool(absorbed)  # Absorbed effects span a constant.
        if not terms and not intercept:
            raise ValueError("the formula has no term and no intercept")
        for target in targets:
            if any(factor is target for term in terms for factor in term):
                raise ValueError(f"{target.name!r} is on both sides of the formula")
        return Terms(targets, terms, intercept, absorbed)
