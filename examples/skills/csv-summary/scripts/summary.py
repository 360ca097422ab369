#!/usr/bin/env python3
"""Summarise each column of a CSV or TSV file."""

from __future__ import annotations

import argparse
import codecs
import csv
import io
import itertools
import math
import sys
from collections import Counter
from typing import BinaryIO, Iterator

MAX_DISTINCT = 10_000  # keeps memory flat on a column of ids


class Column:
    def __init__(self, name: str) -> None:
        self.name = name
        self.blank = self.filled = 0
        self.values: Counter[str] = Counter()
        self.overflowed = False
        self.numeric = True
        self.low, self.high, self.total = math.inf, -math.inf, 0.0

    def add(self, value: str) -> None:
        if not value:
            self.blank += 1
            return
        self.filled += 1
        if value in self.values or len(self.values) < MAX_DISTINCT:
            self.values[value] += 1
        else:
            self.overflowed = True
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        self.numeric = self.numeric and math.isfinite(number)
        if self.numeric:
            self.low, self.high = min(self.low, number), max(self.high, number)
            self.total += number

    def describe(self, top: int) -> str:
        start = f"{self.name!r}: {self.blank} blank"
        if self.filled and self.numeric:
            return f"{start}; numbers from {self.low:.12g} to {self.high:.12g}, mean {self.total / self.filled:.6g}"
        if self.overflowed:
            return f"{start}; over {MAX_DISTINCT} distinct"
        common = "".join(f", {value[:60]!r} x{count}" for value, count in self.values.most_common(top))
        return f"{start}; {len(self.values)} distinct{common}"


def read_rows(source: BinaryIO) -> Iterator[list[str]]:
    buffered = io.BufferedReader(source)  # type: ignore[type-var]
    wide = buffered.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    text = io.TextIOWrapper(buffered, "utf-16" if wide else "utf-8-sig", "replace", newline="")
    header = text.readline()
    rows = csv.reader(itertools.chain([header], text), delimiter=max(",\t;|", key=header.count))
    return (row for row in rows if row)


def summarise(rows: Iterator[list[str]], wanted: list[str], top: int) -> list[str]:
    columns = [Column(name.strip()) for name in next(rows, [])]
    names = [column.name for column in columns]
    unknown = [name for name in wanted if name not in names]
    if not columns or unknown:
        raise ValueError(f"no column {unknown[0]!r}; it has {names}" if unknown else "it is empty")
    count = ragged = 0
    for count, row in enumerate(rows, 1):
        ragged += len(row) != len(columns)
        for column, value in zip(columns, itertools.chain(row, itertools.repeat(""))):
            column.add(value.strip())
    heading = f"{count} rows, {len(columns)} columns" + (f", {ragged} ragged" if ragged else "")
    return [heading] + [column.describe(top) for column in columns if not wanted or column.name in wanted]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="the table, or - for standard input")
    parser.add_argument("--column", action="append", default=[], help="only this column")
    parser.add_argument("--top", type=int, default=3, help="how many common values to show")
    args = parser.parse_args()
    try:
        with sys.stdin.buffer if args.file == "-" else open(args.file, "rb") as source:
            print("\n".join(summarise(read_rows(source), args.column, args.top)))
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"{args.file}: {error}")


if __name__ == "__main__":
    main()
