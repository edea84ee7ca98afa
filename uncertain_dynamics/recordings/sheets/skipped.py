"""The tally of a table's rows that could not be used."""

from collections import Counter

_LINES_TO_NAME = 5


class SkippedRows:
    """Counts by reason, with enough detail to find the first few in the file."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}

    def add(self, line: int, reason: str, detail: str) -> None:
        """Count one row."""
        self.counts[reason] += 1
        examples = self._examples.setdefault(reason, [])
        if len(examples) < _LINES_TO_NAME:
            examples.append(str(line) if examples else f"{line} ({detail})")

    def notes(self) -> list[str]:
        """Return one line per reason, the commonest first."""
        return [
            f"skipped {count} row{'s' * (count > 1)} as {reason}: line "
            + ", ".join(self._examples[reason] + ["..."] * (count > _LINES_TO_NAME))
            for reason, count in self.counts.most_common()
        ]
