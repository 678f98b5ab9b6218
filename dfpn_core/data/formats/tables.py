"""Text files with a row of numbers a line. Many are parsed at once, since each is small."""

import codecs
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from dfpn_core.data.formats.source import Read, text_of
from dfpn_core.data.listing import File
from dfpn_core.data.records import Flags, Floats, Integers
from dfpn_core.errors import UserError

_FILES_AT_ONCE = 512


class Layout(NamedTuple):
    expected: str  # For the message about a line that is something else.
    delimiter: str | None  # Of regular files; None is white space.
    regular_columns: int
    # Any other line -> its row. It raises ValueError if there is none.
    irregular: Callable[[str], Sequence[float]]
    more_columns: int = 0  # That only such a row fills. In a regular one they are NaN.


class Table(NamedTuple):
    """The rows of several files, in order."""

    files: Sequence[File]
    values: Floats  # (N, columns)
    lines: Floats  # (N,), from 1
    starts: Integers  # (files + 1,)

    def by_file(self, rows: Floats, kept: Flags | None = None) -> list[Floats]:
        """Cut `rows`, which correspond to `values`, into each file's."""
        starts = self.starts
        if kept is not None:
            rows, starts = rows[kept], np.append(0, kept.cumsum())[starts]
        return [rows[start:end] for start, end in pairwise(starts.tolist())]

    def by_frame(self, rows: Floats) -> dict[int, Floats]:
        """Cut `rows` by the first column, for a file of a whole sequence."""
        order = self.values[:, 0].argsort(kind="stable")
        frames, starts = np.unique(self.values[order, 0].astype(int), return_index=True)
        return dict(zip(frames.tolist(), np.split(rows[order], starts)[1:], strict=True))

    def file_of(self, rows: Flags) -> File:
        """That of the first of these."""
        return self.files[int(np.searchsorted(self.starts, rows.argmax(), side="right")) - 1]

    def refuse(self, wrong: Flags, column: int, message: str) -> None:
        """Stop at the first wrong row. `message` has a {} for its value in `column`."""
        if wrong.any():
            row = int(wrong.argmax())
            file = self.file_of(wrong)
            value = f"{self.values[row, column]:g}"
            raise UserError(
                f"{file}, line {self.lines[row]:.0f}: {message.replace('{}', value, 1)}"
            )


def first_lines(files: Iterable[File], read: Read) -> Iterator[list[bytes]]:
    """Of the first few that have any, to tell formats apart."""
    contents = (read(file)[:2048].removeprefix(codecs.BOM_UTF8).strip() for file in files)
    return islice((content.splitlines()[:5] for content in contents if content), 3)


def read_tables(files: Sequence[File], read: Read, layout: Layout) -> Iterator[Table]:
    for first in range(0, len(files), _FILES_AT_ONCE):
        some = files[first : first + _FILES_AT_ONCE]
        texts, numbers = [], []
        for file in some:
            lines = text_of(file, read).rstrip().splitlines()
            numbered: Sequence[int] = range(1, len(lines) + 1)
            if not all(map(str.strip, lines)):
                numbered = [n for n, line in zip(numbered, lines, strict=True) if line.strip()]
                lines = [lines[n - 1] for n in numbered]
            texts.append(lines)
            numbers.append(numbered)
        values = _regular([line for lines in texts for line in lines], layout)
        if values is None:
            values = np.concatenate(
                [_parse(*one, layout) for one in zip(some, texts, numbers, strict=True)]
            )
        positions = np.array([number for numbered in numbers for number in numbered], float)
        yield Table(some, values, positions, np.cumsum([0, *map(len, texts)]))


def _regular(lines: list[str], layout: Layout) -> Floats | None:
    if not lines:
        return np.empty((0, layout.regular_columns + layout.more_columns))
    with suppress(ValueError):
        values = np.loadtxt(lines, delimiter=layout.delimiter, comments=None, ndmin=2)
        if values.shape[1] == layout.regular_columns:
            return np.pad(values, ((0, 0), (0, layout.more_columns)), constant_values=np.nan)
    return None


def _parse(file: File, lines: list[str], numbers: Sequence[int], layout: Layout) -> Floats:
    if (values := _regular(lines, layout)) is not None:
        return values
    rows = []
    for number, line in zip(numbers, lines, strict=True):
        try:
            rows.append(layout.irregular(line))
        except ValueError:
            raise UserError(
                f"{file}, line {number}: expected {layout.expected} but found {line[:80]!r}. "
                "Correct or remove the line."
            ) from None
    return np.array(rows, float)


def comma_separated(expected: str, fewest: int, columns: int) -> Layout:
    """Rows of `fewest` to `columns` numbers. Without commas, only a whole row is unmistakable."""

    def irregular(line: str) -> list[float]:
        line = line.rstrip(", \t")
        fields = line.split(",") if "," in line else line.split()
        if not (fewest if "," in line else columns) <= len(fields) <= columns:
            raise ValueError(line)
        return [*map(float, fields), *[0.0] * (columns - len(fields))]

    return Layout(expected, ",", columns, irregular)
