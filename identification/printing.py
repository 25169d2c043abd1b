"""Write expressions as text and as LaTeX."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from causal_pp.identification.counterfactual_graph import FIXED, Pair, Symbol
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
    is_one_letter = len(text) == 1 and text.isalpha()
    if text.isascii() and (text.isdigit() or is_one_letter):
        return text
    escaped = "".join(_LATEX_SPECIALS.get(sign, sign) for sign in text)
    return r"\text{" + escaped + "}"


@dataclass(frozen=True)
class Style:
    """The signs of one notation. Those with braces are templates for `str.format`."""

    word: Callable[[str], str]
    given: str
    times: str
    total: str
    ratio: str
    brackets: str
    indicator: str
    remark: str
    encloses_ratio: bool  # Whether a ratio's sides need brackets to show where they end.


TEXT = Style(
    word=quoted,
    given=" | ",
    times=" ",
    total="Σ_{{{}}} {}",
    ratio="{} / {}",
    brackets="[{}]",
    indicator="1({} = {})",
    remark="{}, for any {}",
    encloses_ratio=True,
)
LATEX = Style(
    word=latex_text,
    given=r" \mid ",
    times=r"\, ",
    total=r"\sum_{{{}}} {}",
    ratio=r"\frac{{{}}}{{{}}}",
    brackets=r"\left[{}\right]",
    indicator=r"\mathbb{{1}}({} = {})",
    remark=r"{} \quad \text{{for any }} {}",
    encloses_ratio=False,
)


def _distribution(study: int) -> str:
    """P for the observational study, and P_1, P_2 and so on for the others."""
    if study == 0:
        return "P"
    digits = str(study)
    if len(digits) == 1:
        return f"P_{digits}"
    return f"P_{{{digits}}}"  # LaTeX lowers only one character without braces.


def _joined(factors: Iterable[Multiplicand]) -> list[Multiplicand]:
    """Write P(A | C) P(B | A, C) as P(A, B | C). Sums go last, where they need no brackets."""
    terms: list[Term] = []
    sums: list[Sum] = []
    for factor in factors:
        if isinstance(factor, Sum):
            sums.append(factor)
        elif terms and terms[-1].given and terms[-1].leads_to(factor):
            previous = terms.pop()
            terms.append(replace(previous, heads=previous.heads + factor.heads))
        else:
            terms.append(factor)
    return [*terms, *sums]


class Printer:
    """Names atoms as it goes. A second value of a variable gets a prime.

    `outer` are the atoms that no sum binds. Each sum opens a scope for the names of its own.
    """

    def __init__(self, style: Style, outer: Iterable[Atom]) -> None:
        self.style = style
        self.names: ChainMap[Atom, str] = ChainMap()
        self.next_primes: ChainMap[str, int] = ChainMap()
        for atom in outer:
            self._introduce(atom)

    def _introduce(self, atom: Atom) -> None:
        variable = variable_of(atom)
        word = self.style.word(variable)
        primes = self.next_primes.get(variable, 0)
        if isinstance(atom, Symbol) and atom.kind == FIXED:
            self.names[atom] = f"{word}={self.style.word(atom.tag)}"
            self.next_primes[variable] = max(primes, 1)
        else:
            self.names[atom] = word + "'" * primes
            self.next_primes[variable] = primes + 1

    def atoms(self, atoms: Iterable[Atom]) -> str:
        """A list of atoms."""
        return ", ".join(self.names[atom] for atom in atoms)

    def indicator(self, pair: Pair) -> str:
        """The indicator that two values are equal."""
        value, target = pair
        return self.style.indicator.format(self._label_or_name(value), self._label_or_name(target))

    def _label_or_name(self, symbol: Symbol) -> str:
        if symbol.kind == FIXED:
            return self.style.word(symbol.tag)
        return self.names[symbol]

    def _term(self, term: Term) -> str:
        inside = self.atoms(term.heads)
        if term.given:
            inside += self.style.given + self.atoms(term.given)
        return f"{_distribution(term.study)}({inside})"

    def _sum(self, total: Sum) -> str:
        self.names = self.names.new_child()
        self.next_primes = self.next_primes.new_child()
        for atom in total.over:
            self._introduce(atom)
        text = self.style.total.format(self.atoms(total.over), self.product(total.body))
        self.names = self.names.parents
        self.next_primes = self.next_primes.parents
        return text

    def _side(self, factors: Iterable[Multiplicand], enclosed: bool) -> str:
        joined = _joined(factors)
        if not joined:
            return "1"
        texts = []
        for place, factor in enumerate(joined, start=1):
            if isinstance(factor, Term):
                texts.append(self._term(factor))
            elif place == len(joined):
                texts.append(self._sum(factor))
            else:  # Without brackets, the sum would seem to cover the factors after it.
                texts.append(self.style.brackets.format(self._sum(factor)))
        text = self.style.times.join(texts)
        is_one_term = len(joined) == 1 and isinstance(joined[0], Term)
        if enclosed and not is_one_term:
            return self.style.brackets.format(text)
        return text

    def product(self, product: Product) -> str:
        """A whole product."""
        if not product.below:
            return self._side(product.above, enclosed=False)
        above = self._side(product.above, enclosed=self.style.encloses_ratio)
        below = self._side(product.below, enclosed=self.style.encloses_ratio)
        return self.style.ratio.format(above, below)
