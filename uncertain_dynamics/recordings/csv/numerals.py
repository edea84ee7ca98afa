"""Numbers as people write them: decimal commas, grouped digits, a typographic minus."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{group}' ]\d{{3}})+([{mark}]\d*)?")
    for mark, group in ((".", ","), (",", "."))
}
_PLAIN = {
    mark: re.compile(
        rf"[-+]?((\d+([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|(?a:nan|inf|infinity))", re.IGNORECASE
    )
    for mark in ".,"
}
_LONGEST = 400  # characters: the largest float, written out
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "\u2019": "'"})


def numeral(cell: str, mark: str) -> str | None:
    """Return the cell in Python's spelling, or None if it is no number with this decimal mark.

    >>> numeral("1.234,5", ","), numeral("1.234,5", ".")
    ('1234.5', None)
    """
    if not cell or len(cell) > _LONGEST:
        return None
    if _PLAIN[mark].fullmatch(cell):
        return cell.replace(",", ".")
    # Spreadsheets protect digits from rounding as '12 or ="12".
    cell = unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY).lstrip("'=").strip("\"'")
    if _PLAIN[mark].fullmatch(cell) or _GROUPED[mark].fullmatch(cell):
        return re.sub(f"[{',' if mark == '.' else '.'}' ]", "", cell).replace(",", ".")
    return None


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return len(cell) <= _LONGEST and _is_number(cell)


@lru_cache(maxsize=2**13)  # Finding the separator and the header asks of each cell many times.
def _is_number(cell: str) -> bool:
    return (numeral(cell, ".") or numeral(cell, ",")) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark that the cells use, or None if those such as 1,234 could mean either."""
    points = commas = 0
    ambiguous_commas = False
    for cell in cells:
        if "," in cell or "." in cell:
            with_point, with_comma = numeral(cell, "."), numeral(cell, ",")
            points += bool(with_point and not with_comma)
            commas += bool(with_comma and not with_point)
            ambiguous_commas |= bool(with_point and with_comma and "," in cell)
            if points + commas >= 1000:
                break
    if points + commas == 0:
        return None if ambiguous_commas else "."
    # A stray cell in a column of remarks must not overrule the file.
    return "." if points >= 9 * commas else "," if commas >= 9 * points else None
