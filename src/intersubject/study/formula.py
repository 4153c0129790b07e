"""Read a user's formula, and let it name nothing but columns and a few functions."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError

from intersubject.errors import InputError
from intersubject.wording import first_few, one_line

PAIR_FUNCTIONS = ("similar", "anna_karenina", "same")
_FUNCTIONS = (
    *PAIR_FUNCTIONS,
    *("rank", "center", "scale", "log", "log2", "log10", "exp", "sqrt", "abs", "poly"),
    *("I", "C", "Treatment"),
)
_SYNTAX = (
    *(ast.Expression, ast.Call, ast.Name, ast.Load, ast.Constant, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)
_QUOTED = re.compile(r"`([^`]*)`")


@dataclass(frozen=True)
class Factor:
    """One factor of a term, such as `age`, `C(site)` or `similar(log(age))`.

    Attributes:
        code: The factor as formulaic reads it.
        numbers: The columns that it takes as they are, or computes with.
        labels: The columns that it takes as labels, whatever they look like.
        pair_function: Which of `PAIR_FUNCTIONS` it is, if any.
        argument: That function's argument, as a formula.
    """

    code: str
    numbers: frozenset[str]
    labels: frozenset[str] = frozenset()
    pair_function: str | None = None
    argument: str = ""


def read_formula(formula: Any) -> dict[str, list[Factor]]:
    """Return the factors of each term by its name: main effects as written, and then the rest."""
    if not isinstance(formula, str) or not formula.strip(" ~"):
        raise InputError('the formula must be text, such as "age + sex"')
    bare = _QUOTED.sub("", formula)
    if "|" in bare:
        raise InputError("the formula needs no random effects; name families or sites as cluster")
    if "~" in bare.strip().removeprefix("~"):
        raise InputError("give only the formula's right side; measure says what is on the left")
    try:
        parsed = Formula(formula)
    except (FormulaicError, SyntaxError) as error:
        reason = one_line(error).split(" ⧛")[0]
        raise InputError(f"cannot read the formula {formula!r}: {reason}") from None
    assert isinstance(parsed, SimpleFormula)
    terms = {str(term): term.factors for term in parsed}
    if terms.pop("1", None) is None or not terms:
        raise InputError(f"the formula {formula!r} must have a term, and keep the intercept")
    return {name: list(map(_factor, factors)) for name, factors in terms.items()}


def _factor(factor: Any) -> Factor:
    if factor.eval_method.value == "lookup":
        return Factor(f"`{factor.expr}`", frozenset([factor.expr]))
    quoted = _QUOTED.findall(factor.expr)
    names = {f"_quoted_{number}_": name for number, name in enumerate(quoted)}
    code = _QUOTED.sub(lambda found: f"_quoted_{quoted.index(found[1])}_", factor.expr)
    tree = ast.parse(code, mode="eval")
    top, used = tree.body, list(_columns(tree, factor.expr))
    numbers, labels = (
        frozenset(names.get(name, name) for name, as_label in used if as_label == wanted)
        for wanted in (False, True)
    )
    if not (isinstance(top, ast.Call) and _called(top) in PAIR_FUNCTIONS):
        return Factor(f"{{{factor.expr}}}", numbers, labels)
    if len(top.args) != 1 or top.keywords:
        raise InputError(f"{factor.expr} takes one column, as in {_called(top)}(age)")
    argument = factor.expr[factor.expr.index("(") + 1 : -1]
    return Factor(factor.expr, numbers, labels, _called(top), f"{{{argument}}}")


def _columns(tree: ast.Expression, text: str) -> Iterator[tuple[str, bool]]:
    """Yield each column that an expression names, and whether it is taken as labels."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    strange = any(not isinstance(node, _SYNTAX) for node in ast.walk(tree))
    if strange or any(_called(call) not in _FUNCTIONS for call in calls):
        raise InputError(
            f"cannot compute {text}: a formula takes columns, arithmetic and the functions "
            f"{first_few(_FUNCTIONS, len(_FUNCTIONS))}"
        )
    if any(_called(call) in PAIR_FUNCTIONS for call in calls if call is not tree.body):
        raise InputError(f"cannot compute {text}: a term of pairs cannot be inside a function")
    functions = [call.func for call in calls]
    labels = [arg for call in calls if _called(call) in ("C", "same") for arg in call.args[:1]]
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node not in functions:
            yield node.id, node in labels


def _called(call: ast.Call) -> str | None:
    return call.func.id if isinstance(call.func, ast.Name) else None
