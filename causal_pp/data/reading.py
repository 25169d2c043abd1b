"""From whatever the user passes as data to a coded count table with its labels."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from causal_pp import defaults
from causal_pp.data.bins import binned_domain, cut
from causal_pp.data.columns import MISSING_MARKS, Cells
from causal_pp.data.headers import simplified
from causal_pp.data.labels import Domain, Domains, Label, plain, sizes_of
from causal_pp.data.sources import read_chunks
from causal_pp.data.stray_rows import refuse_stray_rows, refuse_total_count
from causal_pp.data.study import Study
from causal_pp.data.weights import USUAL_COUNT_NAMES, is_grid, read_weights
from causal_pp.inference.counts import Counts
from causal_pp.inference.errors import CausalError, near_matches, require_choice, suggestion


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


def read_data(data: Any, variables: Sequence[str], **options: Unpack[DataOptions]) -> Study:
    """Read these variables' columns, and find their states."""
    _check_options(options, variables)
    count_column = options.get("weights")
    bins = options.get("bins")
    case = options.get("case")
    declared = _declared_domains(options)

    counted = _count_columns(options)
    may_be_binned = variables if isinstance(bins, int) else list(bins or ())
    cells = _gather(data, variables, optional=counted, numeric=[*counted, *may_be_binned], marks=_marks(options))
    rows = _require_rows(cells)
    if not count_column:
        weights = np.ones(rows)
    elif count_column in cells:
        weights = read_weights(cells[count_column])
    else:
        raise _no_counts(count_column)

    columns = {}
    domains = {}
    inferred = []
    for name in variables:
        column = cells.pop(name)  # Each column's chunks are freed as soon as it is coded.
        column_bins = _bins_for(column, bins, is_declared=name in declared)
        if column_bins is not None:
            numbers = column.numbers("binned column")
            domains[name] = binned_domain(name, numbers, weights, column_bins)
            columns[name] = cut(numbers, domains[name]).astype(np.int16)
            continue
        domains[name] = column.domain(declared.get(name), case)
        if not domains[name].labels:
            raise _wholly_empty(name)
        columns[name] = column.states(domains[name], case)
        if column.written and name not in declared:
            inferred.append(name)

    refuse_stray_rows(columns, domains, inferred)
    study = _as_study(Counts(columns, sizes_of(domains), weights), domains, options)
    if not count_column and is_grid(study.counts):
        _refuse_unused_counts(data, variables)
    return study


def read_rows(data: Any, domains: Domains, required: Sequence[str] = (), **options: Unpack[DataOptions]) -> Counts:
    """Read whichever variables have a column, with states that are known already. Every row stays."""
    _check_options(options, domains)
    count_column = options.get("weights")
    counted = _count_columns(options)
    binned = [name for name, domain in domains.items() if domain.cuts is not None]
    optional = [name for name in (*domains, *counted) if name not in required]
    cells = _gather(data, required, optional, numeric=[*counted, *binned], marks=_marks(options))
    rows = _require_rows(cells)
    has_counts = count_column in cells
    weights = np.ones(rows)
    if count_column and has_counts:
        weights = read_weights(cells.pop(count_column))

    columns = {}
    for name, column in cells.items():
        if name in binned and column.is_numeric():
            columns[name] = cut(column.numbers("binned column"), domains[name])
        else:
            columns[name] = column.states(domains[name], options.get("case"))
    counts = Counts(columns, sizes_of(domains), weights)
    # One weights= serves a study and its trials. Only rows that repeat show that no count was meant.
    if count_column and not has_counts and len(counts.distinct(list(columns))) == rows:
        raise _no_counts(count_column)
    return counts


def read_for_domains(data: Any, domains: Domains, **options: Unpack[DataOptions]) -> Study:
    """Read all these variables' columns, with states that are known already."""
    counts = read_rows(data, domains, [*domains, *_count_columns(options)], **options)
    return _as_study(counts, domains, options)


def _check_options(options: DataOptions, variables: Collection[str]) -> None:
    for key in options:
        if key not in DataOptions.__annotations__:
            raise CausalError(f"There is no option {key!r}. {suggestion(key, DataOptions.__annotations__)}")
    require_choice("case", options.get("case"), (None, "merge", "keep"))
    missing = options.get("missing")
    if not isinstance(missing, list | tuple):
        require_choice("missing", missing, (None, "drop"))
    weights = options.get("weights")
    if weights is not None and (not isinstance(weights, str) or weights in variables):
        raise CausalError("weights= must be the name of a column of counts that is not a variable of the diagram.")
    _check_entries("states", options.get("states"), variables, allow_others=True)
    if not isinstance(options.get("bins"), int):
        _check_entries("bins", options.get("bins"), variables, allow_others=False)


def _check_entries(option: str, entries: Any, variables: Collection[str], allow_others: bool) -> None:
    """Check an option that has an entry for some variables.

    With `allow_others` it may describe a whole table. Another name is then a mistake only if it is a near
    miss, or if no entry is a variable.
    """
    if entries is None:
        return
    if not isinstance(entries, Mapping):
        raise CausalError(f"{option}= must be a dict with an entry for each variable that it concerns.")
    others = [name for name in map(str, entries) if name not in variables]
    without_entry = [variable for variable in variables if variable not in entries]
    for name in others:
        if not allow_others or len(others) == len(entries) or near_matches(name, without_entry):
            raise CausalError(
                f"{option}= names {name!r}, which is not an observed variable of the diagram. "
                f"{suggestion(name, without_entry)}"
            )


def _declared_domains(options: DataOptions) -> dict[str, Domain]:
    states = options.get("states") or {}
    return {str(name): Domain.declared(str(name), labels) for name, labels in states.items()}


def _count_columns(options: DataOptions) -> list[str]:
    """The count column, if one is named."""
    name = options.get("weights")
    return [name] if name else []


def _marks(options: DataOptions) -> list[Label]:
    """The labels that mean a missing cell."""
    marks: list[Label] = list(MISSING_MARKS)
    missing = options.get("missing")
    if isinstance(missing, list | tuple):
        marks.extend(map(plain, missing))
    return marks


def _gather(
    data: Any, required: Sequence[str], optional: Sequence[str], numeric: Collection[str], marks: list[Label]
) -> dict[str, Cells]:
    columns: dict[str, Cells] = {}
    for chunk in read_chunks(data, required, optional):
        for name, column in chunk.items():
            if name not in columns:
                columns[name] = Cells(name, marks, numeric=name in numeric)
            columns[name].add(column)
    return columns


def _require_rows(cells: Mapping[str, Cells]) -> int:
    rows = max(map(len, cells.values()), default=0)
    if not rows:
        raise CausalError("The data are empty: they have no rows, or no column of the diagram.")
    return rows


def _bins_for(cells: Cells, bins: Mapping[str, Any] | int | None, is_declared: bool) -> Any:
    """One column's share of `bins=`, or None if it is not to be cut."""
    if bins is None:
        return None
    if not isinstance(bins, int):
        return bins.get(cells.name)
    if is_declared or not cells.is_numeric():
        return None
    numbers = cells.numbers("column")
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) < defaults.FEWEST_VALUES_TO_BIN or len(distinct) <= bins:
        return None
    return bins


def _as_study(counts: Counts, domains: Domains, options: DataOptions) -> Study:
    """The rows that count: none of weight 0, and under missing="drop" no incomplete one."""
    refuse_total_count(counts.columns, counts.weights)
    if not counts.weights.all():
        counts = counts.take(counts.weights > 0)
    for name, states in counts.columns.items():
        if name in counts.incomplete and states.max() < 0:
            raise _wholly_empty(name)
    kept = counts
    if options.get("missing") == "drop":
        kept = counts.complete(counts.columns)
    if not len(kept):
        raise CausalError("No row is complete, so missing='drop' leaves nothing.")
    return Study(kept, domains, dropped=int(counts.total - kept.total))


def _refuse_unused_counts(data: Any, variables: Sequence[str]) -> None:
    """Refuse data that have a column with a usual name for counts, and with valid counts that vary."""
    taken = set(map(simplified, variables))
    for name in USUAL_COUNT_NAMES:
        if name in taken:
            continue
        try:
            cells = _gather(data, [*variables, name], optional=[], numeric=[name], marks=[])
            weights = read_weights(cells[name])
        except (CausalError, KeyError):
            continue
        if np.ptp(weights):
            raise CausalError(
                f"The data look like a table of counts, with the counts in {name!r}. Pass weights={name!r} "
                f"(--weights {name}), or remove that column if each row is one observation."
            )


def _no_counts(name: str) -> CausalError:
    return CausalError(f"The data have no count column {name!r}. Check its name in weights=.")


def _wholly_empty(name: str) -> CausalError:
    return CausalError(f"The column {name!r} is wholly empty. Mark it [latent] in the diagram, or remove it.")
