"""Write expressions as text and as LaTeX."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, MutableMapping
from dataclasses import dataclass

from causal_pp.identification.counterfactual_graph import FIXED, Pair
from causal_pp.identification.expression import Atom, Multiplicand, Product, Sum, Term, variable_of
from causal_pp.identification.syntax import quoted

_LATEX_SPECIALS = {sign: f"\\{sign}" for sign in "{}$&#_%"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "\n": " ",
}


def latex_text(text: str) -> str:
    """A user's name or label in math mode, where it stays text."""
    if text.isascii() and (text.isdigit() or (len(text) == 1 and text.isalpha())):
        return text
    return r"\text{" + "".join(_LATEX_SPECIALS.get(sign, sign) for sign in text) + "}"


@dataclass(frozen=True)
class Style:
    """The signs of one notation."""

    word: Callable[[str], str]
    given: str
    times: str
    total: str
    ratio: str
    brackets: str
    indicator: str
    remark: str


TEXT = Style(quoted, " | ", " ", "Σ_{{{}}} {}", "{} / {}", "[{}]", "1({} = {})", "{}, for any {}")
LATEX = Style(
    *(latex_text, r" \mid ", r"\, ", r"\sum_{{{}}} {}", r"\frac{{{}}}{{{}}}"),
    *(r"\left[{}\right]", r"\mathbb{{1}}({} = {})", r"{} \quad \text{{for any }} {}"),
)


def _joined(factors: Iterable[Multiplicand]) -> list[Multiplicand]:
    """Write P(A | C) P(B | A, C) as P(A, B | C). Sums go last, where they need no brackets."""
    result: list[Multiplicand] = []
    for factor in sorted(factors, key=lambda factor: isinstance(factor, Sum)):
        last = result[-1] if result else None
        if isinstance(factor, Term) and isinstance(last, Term) and last.given and last.atoms == set(factor.given):
            result[-1] = Term(last.heads + factor.heads, last.given)
        else:
            result.append(factor)
    return result


class Printer:
    """Names atoms as it goes. A second value of a variable gets a prime."""

    def __init__(self, style: Style, outer: Iterable[Atom]) -> None:
        self.style = style
        self.names: ChainMap[Atom, str] = ChainMap()
        self.taken: ChainMap[str, int] = ChainMap()
        for atom in outer:
            self._introduce(atom, self.names)

    def _introduce(self, atom: Atom, names: MutableMapping[Atom, str]) -> None:
        variable = variable_of(atom)
        primes = self.taken.get(variable, 0)
        if not isinstance(atom, str) and atom.kind == FIXED:
            names[atom] = f"{self.style.word(variable)}={self.style.word(atom.tag)}"
            self.taken[variable] = max(primes, 1)
        else:
            names[atom] = self.style.word(variable) + "'" * primes
            self.taken[variable] = primes + 1

    def atoms(self, atoms: Iterable[Atom]) -> str:
        """A list of atoms."""
        return ", ".join(self.names[atom] for atom in atoms)

    def indicator(self, pair: Pair) -> str:
        """The indicator that two values are equal."""
        a, b = (self.style.word(s.tag) if s.kind == FIXED else self.names[s] for s in pair)
        return self.style.indicator.format(a, b)

    def _factor(self, factor: Multiplicand) -> str:
        if isinstance(factor, Term):
            given = self.style.given + self.atoms(factor.given) if factor.given else ""
            return f"P({self.atoms(factor.heads)}{given})"
        self.names, self.taken = self.names.new_child(), self.taken.new_child()
        for atom in factor.over:
            self._introduce(atom, self.names)
        text = self.style.total.format(self.atoms(factor.over), self.product(factor.body))
        self.names, self.taken = self.names.parents, self.taken.parents
        return text

    def _side(self, factors: Iterable[Multiplicand], enclosed: bool) -> str:
        joined = _joined(factors)
        texts = [self._factor(factor) for factor in joined]
        for place, factor in enumerate(joined[:-1]):
            if isinstance(factor, Sum):
                texts[place] = self.style.brackets.format(texts[place])
        text = self.style.times.join(texts) or "1"
        is_single = len(joined) < 2 and not any(isinstance(factor, Sum) for factor in joined)
        return self.style.brackets.format(text) if enclosed and not is_single else text

    def product(self, product: Product) -> str:
        """A whole product."""
        if not product.below:
            return self._side(product.above, enclosed=False)
        sides = (self._side(side, enclosed=self.style is TEXT) for side in (product.above, product.below))
        return self.style.ratio.format(*sides)
