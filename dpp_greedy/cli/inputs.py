"""Make a verb's arguments from a file's columns."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.cli.delimited import TextFormat
from dpp_greedy.cli.messages import say
from dpp_greedy.cli.parser import DEFAULT_MODEL
from dpp_greedy.cli.reading import open_input
from dpp_greedy.files.sources.features import Features, read_features
from dpp_greedy.files.tables.choosing import named_columns
from dpp_greedy.files.tables.column import Column, Values
from dpp_greedy.files.tables.encoding import latitude_and_longitude
from dpp_greedy.files.tables.parquet import TableReader
from dpp_greedy.files.tables.table import find_column
from dpp_greedy.greedy.checkpoint import is_released
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.checks.extras import needing_extra
from submodular.core.kernels.profiles import PROFILES

# Each option --ROLE-column that gives a verb an argument, and that argument.
_ARGUMENTS = {"quality": "quality", "cost": "costs", "group": "groups", "weight": "weights"}


class Input:
    """The command's file, and `X`: the features that the verb is given."""

    features: Features | None = None  # The columns in their own units, unless text was embedded.
    divisors: Floats | None = None  # What X's columns were divided by.
    rows: Indices | None = None  # The file's rows that X holds, if some were skipped.

    def __init__(self, options: Namespace) -> None:
        self._options, self.table = options, _open(options.file, options)
        self.roles = {
            role: find_column(self.table.head.columns, name)
            for role in ("id", "text", *_ARGUMENTS)
            if (name := getattr(options, f"{role}_column", None)) is not None
            and not (role == "weight" and options.targets)
        }
        text = self.roles.get("text")
        if text and options.missing == "skip":
            self.rows = np.flatnonzero(~_column(self.table, text).empty_cells())
        self.X = _embedded(_column(self.table, text, self.rows), options) if text else self._read()

    def row_arguments(self) -> dict[str, Any]:
        """Return the arguments that have a value for each row of `X`, or that name its rows."""
        arguments = self._target_arguments() if self._options.targets else {}
        for role, name in self.roles.items():
            if key := _ARGUMENTS.get(role):
                column = _column(self.table, name, self.rows)
                arguments[key] = column.labels() if role == "group" else column.numbers()
        for key in "given", "exclude":
            if (asked := getattr(self._options, key)) is not None:
                arguments[key] = asked if self.rows is None else self._places(key, asked, self.rows)
        return arguments

    def in_file(self, places: Indices) -> Indices:
        """Return the file's numbers for rows of `X`."""
        return places if self.rows is None else self.rows[places]

    def _target_arguments(self) -> dict[str, Any]:
        """Read the targets as the file was read. The weights are then theirs."""
        options, features = self._options, self.features
        reader = _open(options.targets, options)
        try:
            if features is None:
                targets = _embedded(_column(reader, options.text_column), options)
            elif len(features.columns) == 1 and all(features.encoding.widths.values()):
                targets = read_features(reader, "--columns").matrix  # Vectors, by any name.
            else:
                targets = features.encoding.apply(reader.read(features.columns), options.missing)[0]
                targets = targets if self.divisors is None else targets / self.divisors
            weights = options.weight_column and _column(reader, options.weight_column).numbers()
        except ValueError as error:
            raise ValueError(f"{options.targets}: {error}") from None
        return {"targets": targets, "weights": weights}

    def _places(self, key: str, asked: list[int], rows: Indices) -> Indices:
        for row in np.setdiff1d(asked, rows):
            if key == "given" or not 0 <= row < self.table.n:
                raise ValueError(f"--{key} names row {row}, which is skipped or out of range")
        return np.flatnonzero(np.isin(rows, asked))

    def _read(self) -> Values:
        options, head = self._options, self.table.head
        as_released = is_released(options.checkpoint)
        keeps_units = as_released or _keeps_units(options)
        is_matrix = "precomputed" in (options.kernel, options.metric)
        features = self.features = read_features(
            self.table,
            "--columns",
            self._places_on_globe() or options.columns,
            taken=list(self.roles.values()),
            dropped=named_columns(head, options.drop_columns, "--drop-columns"),
            missing="error" if is_matrix else options.missing,
            categories=not keeps_units or (options.command == "deduplicate" and not options.kernel),
            as_released=as_released,
        ).decoded(options.progress)
        scales = None if keeps_units else features.scales()
        _describe(features, scales, self.table.n, options)
        is_mixed = scales is not None or features.encoding.categories
        if options.command == "deduplicate" and is_mixed and not keeps_units:
            raise ValueError(
                "a cosine says little about a table of measurements; pass a --min-distance in the "
                "file's units, such as 1e-9 to drop equal rows, or insist with --kernel cosine"
            )
        if options.command == "spread" or options.kernel in PROFILES:
            self.divisors = scales  # Otherwise "auto" does the same, and needs no copy.
        self.rows = features.rows
        return features.scaled(self.divisors)

    def _places_on_globe(self) -> list[str] | None:
        """Return the latitude and the longitude, in that order, if the metric calls for them."""
        columns, asked = self.table.head.columns, self._options.columns
        if self._options.metric != "haversine" or (asked and len(asked) != 2):
            return None
        return latitude_and_longitude(asked or list(columns))


def _open(path: Path, options: Namespace) -> TableReader:
    told = TextFormat(options.encoding, options.separator, options.decimal, options.header)
    return open_input(path, told)


def _column(reader: TableReader, name: str, rows: Indices | None = None) -> Column:
    table = reader.read([name := find_column(reader.head.columns, name)])
    return (table if rows is None else table.take(rows, [name]))[name]


def _keeps_units(options: Namespace) -> bool:
    """Say whether the options only make sense in the file's own units."""
    has_length = options.length_scale is not None or options.min_distance is not None
    has_metric = options.metric not in (None, "euclidean" if options.command != "spread" else None)
    return has_length or has_metric or options.kernel not in (None, "auto", *PROFILES)


def _describe(features: Features, scales: Floats | None, n: int, options: Namespace) -> None:
    note = features.note(scales)
    if features.rows is not None:
        note += f"; rows skipped for an empty cell: {n - len(features.rows):,}"
    is_place = len(features.columns) == 2 and latitude_and_longitude(features.columns)
    if is_place and options.metric is None:
        note += "; for distances on the globe pass --metric haversine"
    if features.columns != ["X"] or features.left_out or features.rows is not None:
        say(note)  # A bare matrix needs none.


def _embedded(column: Column, options: Namespace) -> NDArray[np.float32]:
    """Equal texts are embedded once, so that their rows are equal."""
    texts = column.labels()
    with needing_extra("text", "--text-column"):
        from sentence_transformers import SentenceTransformer

    positions = {text: position for position, text in enumerate(dict.fromkeys(texts))}
    model = options.model or DEFAULT_MODEL
    say(f"embedding {len(positions):,} texts with {model}")
    show = sys.stderr.isatty() if options.progress is None else options.progress
    vectors = SentenceTransformer(model).encode(list(positions), show_progress_bar=show)
    return vectors[[positions[text] for text in texts]]
