"""Delimited text as spreadsheets write it: with a title, any delimiter, decimal commas and blank rows."""

from __future__ import annotations

import atexit
import csv
import io
import itertools
import time
import weakref
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causal_pp import limits, tuning
from causal_pp.data.chunks import Chunk, Column, from_arrow
from causal_pp.data.headers import match_headers, simplified
from causal_pp.data.labels import is_total
from causal_pp.inference.errors import CausalError
from causal_pp.text.files import encoding_of

_DELIMITERS = ",;\t| "
_NON_ASCII_BYTES = bytes(range(128, 256))
_THOUSANDS_COMMA = r"^\s*[+-]?[1-9]\d{0,2},\d{3}\s*$"
_DECIMAL_COMMA = r"^\s*[+-]?\d+,\d+([eE][+-]?\d+)?\s*$"

_callbacks: weakref.WeakSet[Any] = weakref.WeakSet()


@atexit.register
def _wait_for_arrow() -> None:
    """Arrow's threads drop a reader's callback a moment after it closes, and abort if Python is gone by then."""
    deadline = time.monotonic() + limits.SECONDS_FOR_ARROW_TO_CLOSE
    while _callbacks and time.monotonic() < deadline:
        time.sleep(0.002)


class _Header(NamedTuple):
    """The line that names the columns, counted from 0, and how it splits."""

    line: int
    delimiter: str
    cells: list[str]


class _RaggedRows:
    """Arrow's callback for a row with too few or too many cells. It skips a blank one, and keeps the culprit."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self.first: Any = None
        _callbacks.add(self)

    def __call__(self, row: Any) -> str:
        if not row.text.replace(self.delimiter, "").strip():
            return "skip"
        if self.first is None:
            self.first = row
        return "error"


def _first_lines(path: Path) -> tuple[list[str], str]:
    """The lines among which the header must be, and the file's encoding."""
    with pa.input_stream(path) as stream:
        sample = stream.read(limits.SAMPLED_BYTES)
    if len(sample) == limits.SAMPLED_BYTES:
        sample = sample.rstrip(_NON_ASCII_BYTES)  # Do not end inside a character.
    encoding = encoding_of(sample)
    text = sample.decode(encoding, errors="replace").lstrip("\ufeff")
    lines = itertools.islice(io.StringIO(text, newline=None), limits.LINES_ABOVE_THE_HEADER)
    return [line.rstrip("\n") for line in lines], encoding


def _are_blank(lines: Sequence[str]) -> bool:
    return not any(line.strip() for line in lines)


def _find_header(lines: Sequence[str], names: Collection[str]) -> _Header:
    """The line that names the most variables, with the delimiter that splits it so."""
    wanted = set(map(simplified, names))
    candidates = []
    scores = []
    for (number, line), delimiter in itertools.product(enumerate(lines), _DELIMITERS):
        start = line[: limits.HEADER_CHARACTERS].replace("\0", "")
        cells = next(csv.reader([start], delimiter=delimiter), [])
        named: float = len(wanted.intersection(map(simplified, cells)))
        if delimiter == " ":
            named -= 0.5  # A title may name the variables too, but it is split by spaces.
        candidates.append(_Header(number, delimiter, cells))
        # Ties go to the first line that is not blank, and then to the delimiter that gives it the most cells.
        scores.append((named, any(cells), -number, len(cells)))
        if named == len(wanted):
            break
    return candidates[scores.index(max(scores))]


def _open(path: Path, encoding: str, header: _Header, used: Collection[int], ragged: _RaggedRows) -> Any:
    """A reader of batches. The `used` columns come as dictionaries of text, and the others as raw bytes."""
    from pyarrow import csv as arrow_csv

    types = {str(position): pa.binary() for position in range(len(header.cells))}
    for position in used:
        types[str(position)] = pa.dictionary(pa.int32(), pa.string())
    return arrow_csv.open_csv(
        path,
        arrow_csv.ReadOptions(
            use_threads=False,
            block_size=tuning.TEXT_BYTES_AT_ONCE,
            skip_rows=header.line + 1,
            column_names=list(types),
            encoding=encoding,
        ),
        arrow_csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True, invalid_row_handler=ragged),
        arrow_csv.ConvertOptions(column_types=types),
    )


def _unused_columns(batch: Any, used: Collection[int]) -> list[Any]:
    return [column for position, column in enumerate(batch.columns) if position not in used]


def _without_blank_rows(batch: Any, used: Collection[int]) -> Any:
    """Drop the rows that are blank in every column. Most batches show in their first column that none is."""
    blank = np.ones(batch.num_rows, dtype=bool)
    for position in used:
        column = batch.column(position)
        is_blank_value = np.array([not text.strip() for text in column.dictionary.to_pylist()], dtype=bool)
        if not is_blank_value.any():
            return batch
        blank &= is_blank_value[column.indices.to_numpy()]
        if not blank.any():
            return batch
    for column in _unused_columns(batch, used):
        blank &= pc.binary_length(column).to_numpy() == 0
        if not blank.any():
            return batch
    return batch.filter(pa.array(~blank))


def _refuse_totals(path: Path, last_batch: Any, used: Collection[int]) -> None:
    """A row of sums is often named in a column that the diagram ignores, such as a running number."""
    for column in _unused_columns(last_batch, used):
        last_cell = column[-1]
        text = last_cell.as_py().decode(errors="replace").strip()
        if is_total(text) and pc.index(column, last_cell).as_py() == len(column) - 1:
            raise CausalError(f"The last row of {path} is marked {text!r}, so it is no observation. Remove it.")


def _all_match(texts: Any, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(texts, pattern)).as_py()


def _with_decimal_points(column: Column) -> Column:
    """Read 1,5 as 1.5, in a column where every comma is a decimal one and not all could mark thousands."""
    texts = pa.array(column.values, pa.string())
    with_commas = texts.filter(pc.match_substring(texts, ","))
    if not len(with_commas) or _all_match(with_commas, _THOUSANDS_COMMA):
        return column
    if not _all_match(with_commas, _DECIMAL_COMMA):
        return column
    return replace(column, values=pc.replace_substring(texts, ",", ".").to_numpy(zero_copy_only=False))


def _as_chunk(batch: Any, positions: dict[str, int], delimiter: str) -> Chunk:
    chunk = {}
    for name, position in positions.items():
        chunk[name] = from_arrow(name, batch.column(position), written=True)
        if delimiter != ",":
            chunk[name] = _with_decimal_points(chunk[name])
    return chunk


def read_delimited(path: Path, required: Collection[str], optional: Collection[str]) -> Iterator[Chunk]:
    """Stream the named columns of a text file."""
    lines, encoding = _first_lines(path)
    if _are_blank(lines):
        raise CausalError(f"{path} is empty.")
    header = _find_header(lines, [*required, *optional])
    positions = match_headers(header.cells, required, optional)
    if _are_blank(lines[header.line + 1 :]) and len(lines) < limits.LINES_ABOVE_THE_HEADER:
        raise CausalError(f"{path} is empty below its header.")

    used = set(positions.values())
    ragged = _RaggedRows(header.delimiter)
    last_batch = None
    try:
        with _open(path, encoding, header, used, ragged) as reader:
            for batch in reader:
                filled = _without_blank_rows(batch, used)
                if len(filled):
                    last_batch = filled
                yield _as_chunk(filled, positions, header.delimiter)
    except pa.ArrowInvalid:
        row = ragged.first
        if row is None:
            raise
        raise CausalError(
            f"Row {row.number} of {path} is ragged: it has {row.actual_columns} cells, and the header has "
            f"{row.expected_columns}. Mend or remove it: {row.text[: limits.ROW_CHARACTERS_SHOWN]!r}"
        ) from None
    if last_batch is not None:
        _refuse_totals(path, last_batch, used)
