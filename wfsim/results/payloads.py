"""The data of many records, compressed a block at a time. It is most of their size, and little of it is read again."""

import marshal
import zlib
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

_PLAIN_BLOCKS = 800  # compressing takes time, so it starts only once there are enough for memory to matter


class Payloads:
    """A list that grows at its end, and is quick to read in order."""

    def __init__(self) -> None:
        self._blocks: list[list[Any] | bytes] = []
        self._starts = [0]
        self._open: tuple[int, int, list[Any]] = (0, 0, [])

    def extend(self, values: list[Any]) -> None:
        """Add a block of text, integers and Nones."""
        self._blocks.append(values if len(self._blocks) < _PLAIN_BLOCKS else zlib.compress(marshal.dumps(values, 2), 1))
        self._starts.append(self._starts[-1] + len(values))

    def extend_from(self, other: "Payloads") -> None:
        """Append all values of `other`, sharing its blocks."""
        offset = self._starts[-1]
        self._blocks += other._blocks
        self._starts += [offset + start for start in other._starts[1:]]

    def take(self, indexes: Iterable[int]) -> list[Any]:
        """The values at those indexes."""
        (start, end, values), found = self._open, []
        for index in indexes:
            if not start <= index < end:
                number = bisect_right(self._starts, index) - 1
                block = self._blocks[number]
                values = block if isinstance(block, list) else marshal.loads(zlib.decompress(block))
                start, end = self._starts[number : number + 2]
            found.append(values[index - start])
        self._open = start, end, values
        return found
