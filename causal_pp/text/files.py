"""Read and write users' files, with errors that name them."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from causal_pp.inference.errors import CausalError

FilePath = str | os.PathLike[str]


@contextmanager
def accessing(path: FilePath, verb: str) -> Iterator[Path]:
    """Turn the system's refusal to read or write a file into a clear error."""
    try:
        yield Path(path).expanduser()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise CausalError(f"Cannot {verb} {os.fspath(path)}: {reason}.") from None


def encoding_of(sample: bytes) -> str:
    """The encoding of a text file, among those that editors and spreadsheets save."""
    import charset_normalizer

    likely = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
    guess = charset_normalizer.from_bytes(sample, cp_isolation=likely, threshold=1.0).best()
    if guess is None or guess.encoding in ("ascii", "utf_8"):
        return "utf8"
    return guess.encoding


def read_text_file(path: FilePath) -> str:
    """The text of a small file."""
    with accessing(path, "read") as file:
        content = file.read_bytes()
    return content.decode(encoding_of(content), errors="replace").lstrip("\ufeff")


def write_file(path: FilePath, content: bytes) -> None:
    """Write a whole file or nothing: a failure leaves what was there."""
    with accessing(path, "write") as file:
        target = file.resolve()
        if target.exists() and not target.is_file():  # A pipe or a device must not be replaced.
            target.write_bytes(content)
            return
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
        try:
            with draft.open("xb") as stream:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
