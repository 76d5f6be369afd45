"""Where a table's data starts, how wide it is, and what to make of a row of another width.

These are inferred from the first rows. A later row that does not fit them is an error, unless it
can be read in one way only.
"""

from collections import Counter

from pslearn._common import param
from pslearn.io._diagnostics import Diagnostics, show
from pslearn.io._labels import is_tag
from pslearn.io._record import ReadOptions
from pslearn.io._table.cells import Profile, Row, commonest, used
from pslearn.io._table.names import is_header

MAX_TITLE_ROWS = 20
# After this many rows that all have a label, a first row that lacks one is a title.
_SURELY_COMPLETE = 20


class TableLayout:
    """`top` is the last line above the data, and `rows` a sample of the data.

    `names` has one for each column, which is empty where the table gives none. `columns` holds the
    cells of the sample's full rows, and `last` is the profile of the last column.
    """

    def __init__(
        self, file: Diagnostics, options: ReadOptions, head: list[Row], names: list[str] | None
    ) -> None:
        """`head` has the first rows that are not empty, and `names` is what the format declares."""
        self._file, self._options = file, options
        self.unsure_header: list[Row] = []  # One with none of the usual names may be a token.
        start, self.header = (0, names) if names else self._find_top(head)
        self.top = head[start - 1][0] if start else 0
        self.rows = head[start:]
        rows = [cells for _, cells in self.rows]
        self.width = len(names) if names else _width(rows, self.header, options)
        self.names = [*self.header, *[""] * self.width][: self.width]
        full = [row[: self.width] for row in rows if used(row) <= self.width <= len(row)]
        self.columns = list(zip(*full, strict=True)) or [()] * self.width
        self.last = Profile(self.columns[-1] * (self.width > 1), options)
        self.has_short_rows = any(len(row) == self.width - 1 for row in rows)
        self.values = [set(cells) for cells in self.columns]

    def lacks_only_label(self, cells: list[str]) -> bool:
        """Whether the last column is the one that a row with a cell too few is without."""
        last = cells[-1]
        if self.width == 2:  # A lone B-PER has lost its word, but O and I may well be words.
            return len(last) == 1 or last in self.values[0] or not self.last.surely(last)
        is_before = self.last.has_tags or last in self.values[-2] or not self.last.seen
        return is_before and not self.last.surely(last)

    def _find_top(self, head: list[Row]) -> tuple[int, list[str]]:
        """The number of rows above the data, and the one of them that names the columns."""
        options = self._options
        if options.header is False or not head:
            return 0, []
        body = [cells for _, cells in head[min(MAX_TITLE_ROWS, len(head) // 2) :]]
        width = _width(body, [], options)
        full = [row for row in body if len(row) >= width]
        profiles = [Profile([row[i] for row in full[:100]], options) for i in range(width)[-30:]]
        lasts = Counter(cells[-1] for _, cells in head if len(cells) > 1)
        start = None
        for place, (_, cells) in enumerate(head[:MAX_TITLE_ROWS]):
            pairs = list(zip(profiles, cells[max(width - 30, 0) :], strict=False))
            last = cells[used(cells) - 1]
            if is_tag(last) or any(p.is_telling and p.surely(c) and c != "O" for p, c in pairs):
                start = place if start is None else start
                break
            # A header may be repeated, but its last name is the label of no other row.
            if is_header(cells, options) and lasts[last] <= sum(cells == c for _, c in head):
                return self._titled(head, place, True)
            if start is None and self._may_be_data(head, place, pairs, body, width):
                start = place
        start = start or 0
        if options.header:
            return self._titled(head, max(start - 1, 0), True)
        return self._titled(head, start - 1, False, width) if start else (0, [])

    def _may_be_data(
        self,
        head: list[Row],
        place: int,
        pairs: list[tuple[Profile, str]],
        body: list[list[str]],
        width: int,
    ) -> bool:
        number, cells = head[place]
        count = used(cells)
        is_usual = any(used(row) == count < width and len(row) == len(cells) for row in body)
        if width == 1 or place >= len(head) - 2 or is_usual:
            return True
        if count != width - 1:
            fits = all(profile.maybe(cell) for profile, cell in pairs if profile.is_telling)
            return count == width and fits and pairs[-1][0].maybe(cells[width - 1])
        stands_alone = head[place + 1][0] > number + 1
        if stands_alone or len(body) >= _SURELY_COMPLETE or " " in cells[0].strip():
            return len(cells) >= width > 2  # Its separators show an empty label.
        if len(cells) < width:
            kind = "the first line is read as a token with no label; remove it if a title"
            self._file.note(number, kind, cells)
        return True

    def _titled(
        self, head: list[Row], place: int, is_known: bool, width: int = 0
    ) -> tuple[int, list[str]]:
        """Skip the rows up to `place`, whose row gives the names if it is wide enough."""
        cells = head[place][1]
        is_wide = is_known or used(cells) == width
        note_titles(self._file, head[: place + (not is_wide)])
        self.unsure_header = [head[place]] * (is_wide and not is_known)
        return place + 1, cells * is_wide


def note_titles(file: Diagnostics, rows: list[Row]) -> None:
    kind = "a line above the data is skipped as a title; to keep it, set " + param("header", False)
    for number, cells in rows:
        file.note(number, kind, " ".join(filter(None, cells)))


def misfit(file: Diagnostics, number: int, cells: list[str], width: int) -> Exception:
    found = f"{show(' '.join(cells))} is no row of {width} columns, but of {len(cells)}. "
    remedy = "Put a token that holds the separator in double quotes, or use tabs"
    if len(cells) < width:
        remedy = "Add what is absent; _ is no label under " + param("missing_label", "_")
    return file.error(number, found + remedy + ". Or it is no table", "format")


def _width(rows: list[list[str]], header: list[str], options: ReadOptions) -> int:
    """The commonest width, or one more where most rows merely lack their label."""
    width = commonest(map(len, rows))[0] if rows else max(len(header), 1)

    def ends(size: int) -> list[str]:
        return [row[-1] for row in rows if len(row) == size]

    last, longer = Profile(ends(width), options), ends(width + 1)
    if longer and (width == 1 or not last.has_tags):
        width += width == 1 or 2 * sum(map(last.surely, longer)) < len(longer)
    if len(header) == width + 1 or (options.has_annotators and header):
        width = max(width, len(header))
    if options.has_annotators or isinstance(options.label_column, int):
        return width
    # A spreadsheet saves columns that are empty throughout.
    return max(1, min(width, max(map(used, [header, *rows]))))
