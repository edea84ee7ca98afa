"""The tally of a table's rows that could not be used."""

from collections import Counter
from collections.abc import Sequence

_LINES_TO_NAME = 5


class SkippedRows:
    """Counts by reason, with enough detail to find the first few in the file."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}

    def add(self, line: int, reason: str, detail: str) -> None:
        """Count one row."""
        self.add_all([line], reason, detail)

    def add_all(self, lines: Sequence[int], reason: str, detail: str) -> None:
        """Count rows. `detail` is of the first."""
        self.counts[reason] += len(lines)
        examples = self._examples.setdefault(reason, [])
        for line in lines[: _LINES_TO_NAME - len(examples)]:
            examples.append(str(line) if examples else f"{line} ({detail})")

    def notes(self, row_word: str = "line") -> list[str]:
        """Return one line per reason, the commonest first."""
        return [
            f"skipped {count} row{'s' * (count > 1)} as {reason}: {row_word} "
            + ", ".join(self._examples[reason] + ["..."] * (count > _LINES_TO_NAME))
            for reason, count in self.counts.most_common()
        ]
