"""From whatever the user passes as data to a coded count table with its labels."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from causal_pp import defaults, limits
from causal_pp.data.bins import binned_domain, cut
from causal_pp.data.columns import MISSING_MARKS, Cells
from causal_pp.data.headers import simplified
from causal_pp.data.labels import Domain, Domains, Label, is_total, plain, sizes_of
from causal_pp.data.sources import read_chunks
from causal_pp.data.study import Study
from causal_pp.inference.contraction.order import volume
from causal_pp.inference.counts import Array, Counts
from causal_pp.inference.errors import CausalError, require_choice, suggestion

_COUNT_NAMES = ("count", "counts", "n", "freq", "frequency")


class DataOptions(TypedDict, total=False):
    """The options of every call that takes data.

    weights
        The name of a column of whole-number counts.
    states
        Labels in order, for some or all variables.
    bins
        For each numeric variable to cut, a number of bins or their edges. One number cuts every
        numeric variable that has over ten values.
    missing
        ``"drop"`` to drop incomplete rows, or a list of further labels that mean a missing cell.
    case
        ``"merge"`` or ``"keep"``, for labels that differ only in letter case.
    """

    weights: str | None
    states: Mapping[str, Iterable[Any]] | None
    bins: Mapping[str, Any] | int | None
    missing: str | Sequence[Any] | None
    case: str | None


def _check_options(options: DataOptions, variables: Collection[str]) -> None:
    for key in options.keys() - DataOptions.__annotations__.keys():
        raise CausalError(f"There is no option {key!r}. {suggestion(key, DataOptions.__annotations__)}")
    require_choice("case", options.get("case"), (None, "merge", "keep"))
    if not isinstance(missing := options.get("missing"), list | tuple):
        require_choice("missing", missing, (None, "drop"))
    weights, bins, states = options.get("weights"), options.get("bins"), options.get("states")
    if weights is not None and (not isinstance(weights, str) or weights in variables):
        raise CausalError("weights= must be the name of a column of counts that is not a variable of the diagram.")
    for option, given in (("states", states), ("bins", None if isinstance(bins, int) else bins)):
        if given is not None and not isinstance(given, Mapping):
            raise CausalError(f"{option}= must be a dict with an entry for each variable that it concerns.")
        # States may be declared for a whole table, so only a near miss is a mistake.
        for name in (str(name) for name in given or () if str(name) not in variables):
            hint = suggestion(name, [variable for variable in variables if variable not in (given or ())])
            if option == "bins" or hint.startswith("Did") or not any(str(v) in variables for v in given or ()):
                raise CausalError(f"{option}= names {name!r}, which is not an observed variable of the diagram. {hint}")


def _counts(cells: Cells) -> Array:
    counts = cells.numbers("count column")
    faults = {
        "an empty cell": np.isnan(counts),
        "a negative count": counts < 0,
        "a fraction": np.abs(counts - np.rint(counts)) > 1e-6,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise CausalError(
                f"The count column {cells.name!r} has {fault} in data row {rows.argmax() + 1}. Counts must be whole "
                "numbers from 0 up: survey weights would corrupt BIC and the intervals."
            )
    if not 0 < counts.sum() <= limits.OBSERVATIONS:
        raise CausalError(
            f"The counts in {cells.name!r} add up to {counts.sum():g}. They must be 1 to {limits.OBSERVATIONS:g}."
        )
    # A count such as 1.250 is a fraction in one country and a whole number in the next.
    for text in (str(value) for _, values in cells.parts for value in values if cells.written):
        if text.strip().endswith(".000") and len(text.strip()) <= 7 and float(text) > 0:
            raise CausalError(f"The count {text!r} in {cells.name!r} is ambiguous. Write it without a point.")
    return np.rint(counts)


def _marks(options: DataOptions) -> list[Label]:
    extra = options.get("missing")
    return [*MISSING_MARKS, *(map(plain, extra) if isinstance(extra, list | tuple) else ())]


def _gather(
    data: Any, required: Sequence[str], optional: Sequence[str], numeric: Collection[str], marks: list[Label]
) -> dict[str, Cells]:
    columns: dict[str, Cells] = {}
    for chunk in read_chunks(data, required, optional):
        for name, column in chunk.items():
            if name not in columns:
                columns[name] = Cells(name, marks, name in numeric)
            columns[name].add(column)
    return columns


def _bins_for(cells: Cells, bins: Any, declared: bool) -> Any:
    if not isinstance(bins, int):
        return (bins or {}).get(cells.name)
    if declared or not cells.is_numeric():
        return None
    numbers = cells.numbers("column")
    return bins if len(np.unique(numbers[~np.isnan(numbers)])) >= max(defaults.FEWEST_VALUES_TO_BIN, bins + 1) else None


def _check_rows(columns: Mapping[str, Array], domains: Domains, inferred: Collection[str]) -> None:
    """Refuse a note, a total or a second header that would pass for an observation."""
    if len(columns) < 2:
        return
    echoes = [[simplified(str(label)) == simplified(v) for label in domains[v].labels] for v in columns]
    if all(map(any, echoes)):
        repeated = np.all([c == echo.index(True) for c, echo in zip(columns.values(), echoes, strict=True)], axis=0)
        if 0 < repeated.mean() < 0.1 or repeated.sum() == 1:
            raise CausalError(f"Data row {repeated.argmax() + 1} repeats the header. Remove it.")
    for name in inferred:
        for state, label in enumerate(domains[name].labels):
            if is_total(label) and not np.any(columns[name][:-1] == state):
                raise _stray_label(name, label, "the last row")
    if sum(codes.min() < 0 for codes in columns.values()) < len(columns) - 1:
        return
    lonely = sum((codes >= 0).astype(np.int32) for codes in columns.values()) == 1
    for name in inferred:
        for state in np.setdiff1d(columns[name][lonely], [-1, *np.unique(columns[name][np.logical_not(lonely)])]):
            raise _stray_label(name, domains[name].labels[state], "rows that are otherwise empty")


def _stray_label(name: str, label: Label, where: str) -> CausalError:
    return CausalError(
        f"The label {label!r} of {name!r} occurs only in {where}, like a note or a total. "
        "Remove such rows, or declare the label with states=."
    )


def _assemble(columns: dict[str, Array], domains: Domains, weights: Array, drop: bool) -> Study:
    if len(weights) > 3 and 2 * weights[-1] == weights.sum() and any(codes[-1] < 0 for codes in columns.values()):
        raise CausalError(
            "The last row has empty cells, and its count is the sum of the others, like a total. "
            "Remove it, or move it up if it is data."
        )
    counts = Counts(columns, sizes_of(domains), weights)
    counts = counts if weights.all() else counts.take(weights > 0)
    for name in counts.columns:
        if name in counts.incomplete and counts.columns[name].max() < 0:
            raise _wholly_empty(name)
    kept = counts.complete(columns) if drop else counts
    if not len(kept):
        raise CausalError("No row is complete, so missing='drop' leaves nothing.")
    return Study(kept, domains, int(counts.total - kept.total))


def _is_grid(counts: Counts) -> bool:
    """Whether the rows list most combinations equally often, as a table of counts does and a sample does not."""
    cells = volume(counts.columns, counts.sizes)
    if len(counts) > limits.ROWS_IN_A_GRID or 2 * len(counts) < cells:
        return False
    repeats = counts.distinct(list(counts.columns)).weights
    return 2 * len(repeats) >= cells and not np.ptp(repeats)


def _refuse_unused_counts(data: Any, variables: Sequence[str]) -> None:
    taken = set(map(simplified, variables))
    for name in (name for name in _COUNT_NAMES if name not in taken):
        try:
            counts = _counts(_gather(data, [*variables, name], [], [name], [])[name])
        except (CausalError, KeyError):
            continue
        if np.ptp(counts):
            raise CausalError(
                f"The data look like a table of counts, with the counts in {name!r}. Pass weights={name!r} "
                f"(--weights {name}), or remove that column if each row is one observation."
            )


def _no_counts(name: str) -> CausalError:
    return CausalError(f"The data have no count column {name!r}. Check its name in weights=.")


def _wholly_empty(name: str) -> CausalError:
    return CausalError(f"The column {name!r} is wholly empty. Mark it [latent] in the diagram, or remove it.")


def _require_rows(cells: Mapping[str, Cells]) -> int:
    rows = len(next(iter(cells.values()))) if cells else 0
    if not rows:
        raise CausalError("The data are empty: they have no rows, or no column of the diagram.")
    return rows


def read_data(data: Any, variables: Sequence[str], **options: Unpack[DataOptions]) -> Study:
    """Read these variables' columns, and find their states."""
    _check_options(options, variables)
    count_column, bins, case = options.get("weights"), options.get("bins"), options.get("case")
    declared = {str(v): Domain.declared(str(v), labels) for v, labels in (options.get("states") or {}).items()}
    extra = [count_column] if count_column else []
    numeric = [*extra, *(variables if isinstance(bins, int) else bins or ())]
    cells = _gather(data, variables, extra, numeric, _marks(options))
    rows = _require_rows(cells)
    if count_column and count_column not in cells:
        raise _no_counts(count_column)
    weights = _counts(cells[count_column]) if count_column else np.ones(rows)
    columns, domains, inferred = {}, {}, []
    for name in variables:
        own = cells.pop(name)
        if (wanted := _bins_for(own, bins, name in declared)) is not None:
            numbers = own.numbers("binned column")
            domains[name] = binned_domain(name, numbers, weights, wanted)
            columns[name] = cut(numbers, domains[name]).astype(np.int16)
            continue
        domains[name] = own.domain(declared.get(name), case)
        if not domains[name].labels:
            raise _wholly_empty(name)
        columns[name] = own.states(domains[name], case)
        inferred += [name] if own.written and name not in declared else []
    _check_rows(columns, domains, inferred)
    study = _assemble(columns, domains, weights, options.get("missing") == "drop")
    if not count_column and _is_grid(study.counts):
        _refuse_unused_counts(data, variables)
    return study


def read_rows(data: Any, domains: Domains, required: Sequence[str] = (), **options: Unpack[DataOptions]) -> Counts:
    """Read whichever variables have a column, with states that are known already. Every row stays."""
    _check_options(options, domains)
    count_column = options.get("weights")
    extra = [count_column] if count_column else []
    binned = [name for name, domain in domains.items() if domain.cuts is not None]
    optional = [name for name in (*domains, *extra) if name not in required]
    cells = _gather(data, required, optional, [*extra, *binned], _marks(options))
    rows = _require_rows(cells)
    is_counted = count_column in cells
    weights = _counts(cells.pop(count_column)) if count_column and is_counted else np.ones(rows)
    columns = {
        name: cut(own.numbers("binned column"), domains[name])
        if name in binned and own.is_numeric()
        else own.states(domains[name], options.get("case"))
        for name, own in cells.items()
    }
    counts = Counts(columns, sizes_of(domains), weights)
    # One weights= serves a study and its trials. Only rows that repeat show that no count was meant.
    if count_column and not is_counted and len(counts.distinct(list(columns))) == rows:
        raise _no_counts(count_column)
    return counts


def read_for_domains(data: Any, domains: Domains, **options: Unpack[DataOptions]) -> Study:
    """Read all these variables' columns, with states that are known already."""
    count_column = options.get("weights")
    rows = read_rows(data, domains, [*domains, *([count_column] if count_column else [])], **options)
    return _assemble(dict(rows.columns), domains, rows.weights, options.get("missing") == "drop")
