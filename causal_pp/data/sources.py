"""Frames and files, as a stream of chunks whose columns are dictionary-encoded."""

from __future__ import annotations

import atexit
import csv
import io
import itertools
import os
import time
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causal_pp import limits
from causal_pp.data.headers import match_headers, simplified
from causal_pp.data.labels import is_total
from causal_pp.inference.counts import Array
from causal_pp.inference.errors import CausalError
from causal_pp.text.files import accessing, encoding_of

_DELIMITERS = ",;\t| "


@dataclass(frozen=True)
class Column:
    """Part of a column: each row's index into `values`, or -1 for a null.

    `ordered` says that the values are declared states, and `written` that they are a file's text.
    """

    codes: Array
    values: Any
    ordered: bool = False
    written: bool = False


Chunk = dict[str, Column]
_callbacks: weakref.WeakSet[Any] = weakref.WeakSet()


@atexit.register
def _wait_for_arrow() -> None:
    """Arrow's threads drop a reader's callback a moment after it closes, and abort if Python is gone by then."""
    deadline = time.monotonic() + 0.2
    while _callbacks and time.monotonic() < deadline:
        time.sleep(0.002)


def _from_pandas(frame: pd.DataFrame, required: Collection[str], optional: Collection[str]) -> Chunk:
    chunk = {}
    for name, position in match_headers([str(header) for header in frame.columns], required, optional).items():
        series = frame.iloc[:, position]
        if isinstance(series.dtype, pd.CategoricalDtype):
            chunk[name] = Column(series.cat.codes.to_numpy(), series.cat.categories, bool(series.cat.ordered))
            continue
        try:
            codes, values = pd.factorize(series)
        except TypeError:
            raise CausalError(
                f"The column {name!r} holds lists or other containers. Give one label in each cell."
            ) from None
        values = values.to_numpy(dtype=object) if values.dtype.kind in "Mm" else values
        chunk[name] = Column(codes.astype(np.min_scalar_type(-len(values) - 1)), values)
    if all(column.codes.min(initial=0) < 0 for column in chunk.values()):
        filled = frame.notna().any(axis=1).to_numpy()
        return {name: Column(c.codes[filled], c.values, c.ordered) for name, c in chunk.items()}
    return chunk


def _from_arrow(name: str, array: Any, written: bool = False) -> Column:
    if pa.types.is_nested(array.type):
        raise CausalError(f"The column {name!r} holds lists or other containers. Give one label in each cell.")
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    codes = encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    return Column(codes, encoded.dictionary.to_numpy(zero_copy_only=False), encoded.type.ordered, written)


def _from_batches(batches: Any, positions: Mapping[str, int]) -> Iterator[Chunk]:
    for batch in batches:
        yield {name: _from_arrow(name, batch.column(position)) for name, position in positions.items()}


def _find_header(lines: Sequence[str], names: Collection[str]) -> tuple[int, str, list[str]]:
    """The line that names the most variables, with the delimiter that splits it so, and its cells."""
    wanted = set(map(simplified, names))
    candidates = []
    for (number, line), delimiter in itertools.product(enumerate(lines), _DELIMITERS):
        cells = next(csv.reader([line[:130_000].replace("\0", "")], delimiter=delimiter), [])
        named = len(wanted.intersection(map(simplified, cells)))
        # A title may name the variables too, but it is split by spaces.
        score = (named - 0.5 * (delimiter == " "), any(cells), -number, len(cells))
        candidates.append((score, number, delimiter, cells))
        if named == len(wanted) and delimiter != " ":
            break
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _without_blank_rows(batch: Any, positions: Collection[int]) -> Any:
    blank = np.ones(batch.num_rows, dtype=bool)
    for position in [*positions, *(n for n in range(batch.num_columns) if n not in positions)]:
        column = batch.column(position)
        if position in positions:
            empty = np.array([not text.strip() for text in column.dictionary.to_pylist()], dtype=bool)
            blank &= empty[column.indices.to_numpy()] if empty.any() else False
        else:
            blank &= pc.binary_length(column).to_numpy() == 0
        if not blank.any():
            return batch
    return batch.filter(pa.array(~blank))


def _refuse_totals(path: Path, batch: Any, used: Collection[int]) -> None:
    """A row of sums is often named in a column that the diagram ignores, such as a running number."""
    for column in (column for position, column in enumerate(batch.columns) if position not in used):
        text = column[-1].as_py().decode(errors="replace").strip()
        if is_total(text) and pc.index(column, column[-1]).as_py() == len(column) - 1:
            raise CausalError(f"The last row of {path} is marked {text!r}, so it is no observation. Remove it.")


def _with_decimal_points(column: Column) -> Column:
    """Read 1,5 as 1.5, in a column where every comma is a decimal one and not all could mark thousands."""
    texts = pa.array(column.values, pa.string())
    commas = texts.filter(pc.match_substring(texts, ","))
    if not len(commas) or pc.all(pc.match_substring_regex(commas, r"^\s*[+-]?[1-9]\d{0,2},\d{3}\s*$")).as_py():
        return column
    if not pc.all(pc.match_substring_regex(commas, r"^\s*[+-]?\d+,\d+([eE][+-]?\d+)?\s*$")).as_py():
        return column
    return replace(column, values=pc.replace_substring(texts, ",", ".").to_numpy(zero_copy_only=False))


def _from_text_file(path: Path, required: Collection[str], optional: Collection[str]) -> Iterator[Chunk]:
    from pyarrow import csv as arrow_csv

    with pa.input_stream(path) as stream:
        sample = stream.read(limits.SAMPLED_BYTES)
    if len(sample) == limits.SAMPLED_BYTES:
        sample = sample[: len(sample.rstrip(bytes(range(128, 256))))]  # Do not end inside a character.
    encoding = encoding_of(sample)
    text = io.StringIO(sample.decode(encoding, errors="replace").lstrip("\ufeff"), newline=None)
    lines = [line.rstrip("\n") for line in itertools.islice(text, limits.LINES_ABOVE_THE_HEADER)]
    if not any(line.strip() for line in lines):
        raise CausalError(f"{path} is empty.")
    header_line, delimiter, headers = _find_header(lines, [*required, *optional])
    positions = match_headers(headers, required, optional)
    if not any(line.strip() for line in lines[header_line + 1 :]) and len(lines) < limits.LINES_ABOVE_THE_HEADER:
        raise CausalError(f"{path} is empty below its header.")
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        if not row.text.replace(delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    _callbacks.add(on_ragged_row)
    names, used = [str(n) for n in range(len(headers))], dict.fromkeys(positions.values())
    types = {name: pa.dictionary(pa.int32(), pa.string()) if int(name) in used else pa.binary() for name in names}
    options = (
        arrow_csv.ReadOptions(
            use_threads=False, block_size=1 << 22, skip_rows=header_line + 1, column_names=names, encoding=encoding
        ),
        arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged_row),
        arrow_csv.ConvertOptions(column_types=types),
    )
    last = None
    try:
        with arrow_csv.open_csv(path, *options) as reader:
            for batch in reader:
                filled = _without_blank_rows(batch, used)
                last = filled if len(filled) else last
                chunk = {name: _from_arrow(name, filled.column(n), written=True) for name, n in positions.items()}
                yield chunk if delimiter == "," else {name: _with_decimal_points(c) for name, c in chunk.items()}
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise CausalError(
            f"Row {row.number} of {path} is ragged: it has {row.actual_columns} cells, and the header has "
            f"{row.expected_columns}. Mend or remove it: {row.text[:120]!r}"
        ) from None
    if last is not None:
        _refuse_totals(path, last, used)


def _from_file(path: Path, required: Collection[str], optional: Collection[str]) -> Iterator[Chunk]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".sav", ".dta", ".json", ".zip"):
        raise CausalError(f"{path} is not CSV, TSV or Parquet. Export it as one of those, or pass a frame.")
    try:
        if suffix not in (".parquet", ".pq"):
            yield from _from_text_file(path, required, optional)
            return
        from pyarrow import parquet

        with parquet.ParquetFile(path) as file:
            headers = file.schema_arrow.names
            positions = match_headers(headers, required, optional)
            batches = file.iter_batches(1 << 20, columns=[headers[n] for n in positions.values()])
            yield from _from_batches(batches, {name: n for n, name in enumerate(positions)})
    except (pa.ArrowException, UnicodeError) as error:
        raise CausalError(f"Cannot read {path}: {error}. Save it again, as Parquet or as CSV in UTF-8.") from None


def read_chunks(data: Any, required: Collection[str], optional: Collection[str] = ()) -> Iterator[Chunk]:
    """Stream the named columns of a pandas, Polars or Arrow frame, or of a file."""
    if isinstance(data, str | os.PathLike):
        with accessing(data, "read") as path:
            yield from _from_file(path, required, optional)
    elif isinstance(data, pd.DataFrame):
        yield _from_pandas(data, required, optional)
    elif hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series):
        table = pa.table(data)
        yield from _from_batches(table.to_batches(), match_headers(table.column_names, required, optional))
    else:
        raise CausalError(
            f"The data must be a pandas, Polars or Arrow frame, or the path of a file, not a {type(data).__name__}."
        )
