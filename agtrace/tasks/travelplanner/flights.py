"""This module finds rows in the table of flights, which has millions, without loading it."""

import bisect
import csv
import mmap
import shutil
import tempfile
import weakref
from operator import itemgetter
from pathlib import Path
from zlib import crc32

from agtrace.cassettes.files import known_damage
from agtrace.errors import InputError
from agtrace.extras import needs_extra
from agtrace.task_files.tables import CsvHeader, TableRow, reading
from agtrace.tasks.travelplanner.sandbox import FLIGHTS

_CHUNK_BYTES = 2**20
_IGNORED = b'" \t\r\n'
_LINE_BITS = 32


def has_values(row: TableRow, columns: tuple[str, ...], values: tuple[str, ...]) -> bool:
    """Return whether a row has exactly these values in these columns."""
    return all(row.has(name) and row.text(name) == value for name, value in zip(columns, values, strict=True))


class FlightIndex:
    """A FlightIndex finds the rows that have given values in some columns. Any thread may use it.

    The index is a temporary file, which lasts as long as this object. A pickled copy reads the same file, so
    workers neither build it again nor hold it in memory.
    """

    def __init__(self, path: Path, columns: tuple[str, ...]) -> None:
        with needs_extra("datasets", "Reading the table of flights"):
            import numpy

        self._path, self._columns = path.resolve(), columns
        with reading(path), path.open("rb") as file:
            with path.open(encoding="utf-8-sig") as text:
                self._header = header = CsvHeader.find(path, text, (*FLIGHTS.columns, *columns))
            places, delimiter = list(map(header.columns.index, columns)), header.delimiter.encode()
            splits = max(places) + 1
            padding = delimiter * splits  # for a line with too few cells
            hashes, lengths = [], [numpy.zeros(1, numpy.uint64)]
            while chunk := file.read(_CHUNK_BYTES) + file.readline():
                if b"<<<<<<< " in chunk and (cause := known_damage(chunk, sum(map(len, lengths)))):
                    raise InputError(f"{path}: {cause}")
                lines = chunk.splitlines(keepends=True)
                # No cell of this table holds a line break, a delimiter or a quote.
                picked = map(itemgetter(*places), ((n + padding).split(delimiter, splits) for n in lines))
                keys = map(b"".join, picked) if len(places) > 1 else picked
                hashes.append(numpy.fromiter(map(_hash, keys), numpy.uint64, len(lines)))
                lengths.append(numpy.fromiter(map(len, lines), numpy.uint64, len(lines)))
        entries = numpy.concatenate(hashes)
        del hashes
        entries <<= numpy.uint64(_LINE_BITS)
        entries |= numpy.arange(len(entries), dtype=numpy.uint64)
        entries.sort()
        folder = tempfile.mkdtemp(prefix="agtrace-flights-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._file, self._lines = Path(folder, "index"), len(entries)
        with self._file.open("wb") as index:  # each line's hash and number, sorted; then where each starts
            entries.tofile(index)
            del entries
            numpy.concatenate(lengths).cumsum().tofile(index)

    def rows(self, *values: str) -> list[TableRow]:
        """Return the rows that have these values, in the order of the table."""
        header, rows = self._header, []
        with reading(header.path), self._path.open("rb") as file:
            for line, start, end in self._lines_with(_hash("".join(values).encode(errors="replace"))):
                file.seek(start)
                try:
                    rows.append(header.row(line + 1, next(header.split([file.read(end - start).decode()]))))
                except csv.Error as error:
                    raise header.unreadable(line + 1, error) from None
        return [row for row in rows if has_values(row, self._columns, values)]

    def _lines_with(self, key: int) -> list[tuple[int, int, int]]:
        """Return the number, start and end of each line below the header whose values have this hash."""
        if key == _hash(b""):  # every blank line has it
            return []
        with (
            self._file.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
            memoryview(mapped).cast("Q") as index,
        ):
            count, least = self._lines, key << _LINE_BITS
            first = bisect.bisect_left(index, least + self._header.line, 0, count)
            end = bisect.bisect_left(index, least + 2**_LINE_BITS, first, count)
            lines = (index[place] - least for place in range(first, end))
            return [(line, index[count + line], index[count + line + 1]) for line in lines]


def _hash(key: bytes) -> int:
    return crc32(key.translate(None, _IGNORED))  # unlike `hash`, it is the same in every process
