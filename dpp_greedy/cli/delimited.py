"""CSV and TSV as people save them. The first lines give the layout, and Arrow reads the rest."""

# Arrow finds no layout, and DuckDB 2.0's sniffer misreads these without an error:
# - "a;b" above rows such as "1,5;2,5": it splits at the commas and drops the header;
# - a last row with one cell too many: it skips every row above as a title;
# - a title that a spreadsheet padded ("Survey;;;;"): it becomes the header;
# - pandas' header "0,1": it becomes data, which shifts every index.

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from typing import NamedTuple

from dpp_greedy.cli.messages import say
from dpp_greedy.files.tables.choosing import PROSE_NAME
from dpp_greedy.files.tables.column import Values, kind_of_cell
from dpp_greedy.files.tables.table import Table, require_distinct

NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"

# On a tie the earlier wins, since a comma may also be a decimal mark.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS, _SAMPLE_CHARACTERS, _SAMPLE_NUMBERS = 200, 2**22, 10_000
# Long rows show their layout soon, and are slow to split in Python.
_ENOUGH_ROWS, _ENOUGH_CHARACTERS = 12, 2**16
_PLAIN_NUMBER = r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d*)?|nan?)"
_MAYBE_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


@dataclass(frozen=True)
class TextFormat:
    """What the user has said about a text file. None leaves it to be found."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None


class _Row(NamedTuple):
    cells: list[str]
    start: int  # In characters.
    end: int
    is_spaced: bool  # Whether a space follows a separator, as in a sentence.


def read_delimited(text: str, told: TextFormat, may_be_prose: bool) -> Table:
    """Read every cell as typed, leaving out a title and blank rows."""
    separators = (told.separator or _SEPARATORS).replace("\\t", "\t")
    if told.separator is not None and len(separators) != 1:
        raise ValueError(f"--separator must be one character, got {told.separator!r}")
    if told.separator is None and re.match(r'"[^"\r\n]*"( "[^"\r\n]*")+[\r\n]', text):
        separators = " "  # As R's write.table writes by default.
    elif told.separator in (None, " ") and _are_spaced_numbers(text):
        text, separators = _without_comments(text), " "
    samples = {separator: _first_rows(text, separator) for separator in separators}
    separator = max(samples, key=lambda each: _agreement(samples[each]))
    if not samples[separator]:
        return Table({})
    width = _usual_width(samples[separator])
    if may_be_prose and told.separator is None and _is_prose(samples[separator], separator):
        return _read_lines(text, told.header)
    if width == 1 and told.separator is None:
        separator = ","
    rows = samples[separator]
    titles = _count_titles(rows, width, told.header)
    if titles and told.header is not False and _lacks_one_name(rows[titles - 1 :]):
        titles, told = titles - 1, replace(told, header=True)
        has_row_names = any(row.cells[-1] for row in rows[titles + 1 :])
        rows[titles].cells.insert(0 if has_row_names else width, "")
    first, body = rows[titles], [row.cells for row in rows[titles + 1 :]]
    has_header = _is_header(first.cells, body, titles) if told.header is None else told.header
    if has_header is None:
        raise ValueError(_header_question(first.cells, rows[titles - 1].cells if titles else []))
    if titles:
        say(f"skipped the title: {text[: first.start].strip()[:80]!r}")
    if not has_header:
        say("there is no header, so the columns are named 0, 1 and so on")
    names = first.cells if has_header else list(map(str, range(width)))
    decimal = {"point": ".", "comma": ","}.get(told.decimal or "") or _decimal_mark(
        body if has_header else [first.cells, *body], separator
    )
    columns = _read_cells(text[first.end if has_header else first.start :], separator, len(names))
    return Table(_named(names, columns), separator, decimal)


def _first_rows(text: str, separator: str) -> list[_Row]:
    stream, rows, start = io.StringIO(text[:_SAMPLE_CHARACTERS], newline=""), [], 0
    csv.field_size_limit(_SAMPLE_CHARACTERS)
    for cells in islice(csv.reader(stream, delimiter=separator), _SAMPLE_ROWS):
        is_spaced = any(cell.startswith(" ") for cell in cells[1:])
        cells = [cell.strip() for cell in cells]
        if any(cells):
            rows.append(_Row(cells, start, stream.tell(), is_spaced))
        if (start := stream.tell()) > _ENOUGH_CHARACTERS and len(rows) >= _ENOUGH_ROWS:
            break
    return rows


def _are_spaced_numbers(text: str) -> bool:
    """Spot what `numpy.savetxt` writes, and aligned columns. "1 234" may be a single number."""
    lines = [line for line in text[:_ENOUGH_CHARACTERS].splitlines() if line.strip()[:1] not in "#"]
    body = lines[-1 - len(lines) // 2 :][:-1] or lines  # Below any title. The last may be cut.
    are_several = all(" " in line.strip() and kind_of_cell(line) == "other" for line in body)
    cells = filter(None, " ".join(body).split(" "))
    return bool(body) and are_several and all(re.fullmatch(_PLAIN_NUMBER, cell) for cell in cells)


def _without_comments(text: str) -> str:
    """Put one space between cells. Of the lines after a "#", keep only a header above the rows."""
    rows = list(filter(None, map(str.split, text.splitlines())))
    first = next(place for place, cells in enumerate(rows) if cells[0][0] != "#")
    kept = [cells for cells in rows[first:] if cells[0][0] != "#"]
    names = " ".join(rows[first - 1]).lstrip("#").split() if first else []
    is_number = re.compile(_PLAIN_NUMBER).fullmatch
    could_be_header = len(names) == len(kept[0]) and not all(map(is_number, names))
    if could_be_header and all(map(is_number, kept[0])):
        kept.insert(0, names)
    return "\n".join(map(" ".join, kept))


def _usual_width(rows: list[_Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _agreement(rows: list[_Row]) -> int:
    """Count the rows that a separator splits into the same several cells."""
    width = _usual_width(rows)
    return sum(len(row.cells) == width > 1 for row in rows)


def _count_titles(rows: list[_Row], width: int, header: bool | None) -> int:
    """A title differs from the table in width, leaves half of it empty, or is a sentence."""
    filled = max(sum(map(bool, row.cells)) for row in rows if len(row.cells) == width)
    for position, (cells, *_) in enumerate(rows):
        if header is not False and _is_sentence_above_header(rows[position : position + 3]):
            continue
        is_thin = bool(cells[0]) and 2 * sum(map(bool, cells)) <= filled
        if (len(cells) == width and not is_thin) or (header is False and _is_number(cells[0])):
            return position
    return 0


def _lacks_one_name(rows: list[_Row]) -> bool:
    """Spot a header with no cell above the rows' names, as R writes it, or above a last comma."""
    names, below = rows[0].cells, [row.cells for row in rows[1:]]
    are_names = len(names) > 1 and all(names) and not any(map(_is_value, names))
    is_short = len(names) == len(below[0]) - 1 and not rows[0].is_spaced
    are_keys = len({cells[0] for cells in below}) == len(below) or not below[0][-1]
    return are_names and is_short and are_keys and any(map(_is_value, below[0]))


def _is_prose(rows: list[_Row], separator: str) -> bool:
    """Spot sentences, which a comma splits unevenly or before a space, and into no numbers."""
    width = _usual_width(rows)
    if 2 * sum(bool(re.search(r"[^\W\d] +\w", " ".join(row.cells))) for row in rows) < len(rows):
        return False
    if width == 1 or _agreement(rows) < 0.9 * len(rows):
        return width == 1 or separator == ","
    return separator == "," and all(r.is_spaced and not any(map(_is_value, r.cells)) for r in rows)


def _read_lines(text: str, header: bool | None) -> Table:
    """Return one column that holds each line whole."""
    import pyarrow as pa

    lines = [line for part in re.split(r"[\r\n]", text) if (line := part.strip())]
    is_name = " " not in lines[0] and re.fullmatch(PROSE_NAME, lines[0])
    name = lines.pop(0) if (is_name if header is None else header) else "text"
    return Table({name: pa.chunked_array([lines], pa.string())}, ",")


def _is_sentence_above_header(rows: list[_Row]) -> bool:
    if len(rows) < 3 or not rows[0].is_spaced or rows[1].is_spaced:
        return False
    names, below = rows[1].cells, rows[2].cells
    are_names = len(set(names)) == len(names) > 1 and not any(map(_is_number, names))
    return are_names and any(map(_is_number, below))


def _is_header(cells: list[str], body: list[list[str]], titles: int) -> bool | None:
    """Say whether the first row names the columns, or None if it could be data as well."""
    values = list(filter(_is_value, cells))
    if not values:
        return True
    if len(values) > 1 and values == list(map(str, range(len(values)))):
        # pandas names the columns of an array 0, 1, 2 and so on, and its index not at all.
        are_whole = all(cell.lstrip("-").isdigit() for cell in filter(_is_value, chain(*body)))
        return True if len(values) > 3 or not cells[0] or not are_whole else None
    # As in "id,2020,2021". A word after a number may be a bad cell, and so may "NA".
    leading = zip(cells[: cells.index(values[0])], body[0] if body else [], strict=False)
    if any(kind_of_cell(name) == "other" and _is_value(below) for name, below in leading):
        return True if all(map(str.isdigit, values)) else None
    if len(values) > 3 and _is_series(values) and kind_of_cell(cells[0]) == "other":
        return None if body and list(filter(_is_value, body[0])) == values else True
    if titles or len(values) < sum(map(bool, cells)) or not cells[0]:
        return None
    return None if _is_series(values) and body and not any(map(_is_series, body)) else False


def _is_series(cells: list[str]) -> bool:
    """Spot whole numbers that rise in equal steps, as years or wavelengths in a header do."""
    if not all(map(str.isdecimal, cells)):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0


def _header_question(cells: list[str], above: list[str]) -> str:
    question = (
        f"cannot tell whether the row {', '.join(cells)[:60]!r} is the header or data; "
        "pass --header or --no-header"
    )
    if len(above) in (0, len(cells)):
        return question
    return f"{question}. If the row above is the header, give it {len(cells)} cells"


def _decimal_mark(rows: list[list[str]], separator: str) -> str:
    numbers = list(islice(filter(_is_number, chain.from_iterable(rows)), _SAMPLE_NUMBERS))
    doubtful = set(filter(re.compile(_MAYBE_THOUSANDS).fullmatch, numbers))
    marks = Counter(mark for n in numbers if n not in doubtful for mark in ".," if mark in n)
    if doubtful and not marks and separator == ";":
        raise ValueError(
            f"cannot tell whether {min(doubtful)} has decimals or thousands; "
            "pass --decimal point or --decimal comma"
        )
    return "," if marks[","] > marks["."] else "."


def _is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell) is not None


def _is_value(cell: str) -> bool:
    return _is_number(cell) or kind_of_cell(cell) == "vectors"


def _read_cells(text: str, separator: str, width: int) -> list[Values]:
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

    misfits = []

    def skip_if_blank(row: InvalidRow) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        misfits.append(f"the row {row.text[:60]!r} has {row.actual_columns} cells, not {width}")
        return "error"

    # A last row of our own shows up a quote that is never closed, which would swallow the rest.
    last = separator.join(["end"] * width)
    keys = list(map(str, range(width)))
    try:
        data = read_csv(
            io.BytesIO(f"{text}\n{last}\n".encode()),
            ReadOptions(column_names=keys, block_size=2**24),
            ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
            ),
            ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise ValueError(misfits[0] if misfits else str(error)) from None
    if data[-1][-1].as_py() != "end":
        raise ValueError(f"row {len(data) - 1} opens a quote that is never closed")
    data = data[:-1]
    is_filled = pa.repeat(False, len(data))
    for column in data.columns:
        is_filled = pc.or_(is_filled, _has_text(column))
        if pc.all(is_filled).as_py():
            return data.columns
    return data.filter(is_filled).columns


def _has_text(column: Values) -> Values:
    import pyarrow.compute as pc

    return pc.match_substring_regex(column, r"\S")


def _named(names: list[str], columns: list[Values]) -> dict[str, Values]:
    """Give each column its name, and drop those with neither a name nor contents."""
    require_distinct(list(filter(None, names)))
    return {
        name or f"Unnamed: {position}": column
        for position, (name, column) in enumerate(zip(names, columns, strict=True))
        if name or _has_text(column).to_numpy().any()
    }
