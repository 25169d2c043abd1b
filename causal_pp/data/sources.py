"""Frames and files, as a stream of chunks."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from causal_pp import tuning
from causal_pp.data.chunks import Chunk, Column, code_type, from_arrow, holds_containers
from causal_pp.data.delimited import read_delimited
from causal_pp.data.headers import match_headers
from causal_pp.inference.errors import CausalError
from causal_pp.text.files import accessing

_PARQUET_SUFFIXES = (".parquet", ".pq")
_UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".sav", ".dta", ".json", ".zip")


def _from_series(name: str, series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Column(series.cat.codes.to_numpy(), series.cat.categories, bool(series.cat.ordered))
    try:
        codes, values = pd.factorize(series)
    except TypeError:
        raise holds_containers(name) from None
    if values.dtype.kind in "Mm":  # Dates and durations print better as pandas' objects than as NumPy's.
        values = values.to_numpy(dtype=object)
    return Column(codes.astype(code_type(len(values))), values)


def _from_pandas(frame: pd.DataFrame, required: Collection[str], optional: Collection[str]) -> Chunk:
    """The named columns, without the rows that are blank in the whole frame."""
    headers = [str(header) for header in frame.columns]
    chunk = {}
    for name, position in match_headers(headers, required, optional).items():
        chunk[name] = _from_series(name, frame.iloc[:, position])
    may_have_blank_rows = all(column.codes.min(initial=0) < 0 for column in chunk.values())
    if not may_have_blank_rows:
        return chunk
    filled = frame.notna().any(axis=1).to_numpy()
    return {name: replace(column, codes=column.codes[filled]) for name, column in chunk.items()}


def _from_batches(batches: Any, positions: Mapping[str, int]) -> Iterator[Chunk]:
    for batch in batches:
        yield {name: from_arrow(name, batch.column(position)) for name, position in positions.items()}


def _from_parquet(path: Path, required: Collection[str], optional: Collection[str]) -> Iterator[Chunk]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        headers = file.schema_arrow.names
        in_file = match_headers(headers, required, optional)
        wanted = [headers[position] for position in in_file.values()]
        in_batch = {name: position for position, name in enumerate(in_file)}
        yield from _from_batches(file.iter_batches(tuning.PARQUET_ROWS_AT_ONCE, columns=wanted), in_batch)


def _from_file(path: Path, required: Collection[str], optional: Collection[str]) -> Iterator[Chunk]:
    suffix = path.suffix.lower()
    if suffix in _UNREAD_SUFFIXES:
        raise CausalError(f"{path} is not CSV, TSV or Parquet. Export it as one of those, or pass a frame.")
    try:
        if suffix in _PARQUET_SUFFIXES:
            yield from _from_parquet(path, required, optional)
        else:
            yield from read_delimited(path, required, optional)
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
