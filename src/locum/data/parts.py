"""A part: one range of one split's rows, which is made, written and marked done on its own."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from locum.contracts import Simulator
from locum.data.arrays import ArrayFile
from locum.folders import write_text

MARKS = ".parts"


class PlannedPart(NamedTuple):
    folder: Path
    split: str
    rows: range
    files: Mapping[str, ArrayFile]

    @property
    def mark(self) -> Path:
        return self.folder / MARKS / f"{self.split}-{self.rows.start}.json"

    def make(self, simulator: Simulator, seed: int) -> Mapping[str, int]:
        """Returns the draws that it rejected. A part that is done is only checked: a crash may have lost its bytes."""
        if (rejected := self._rejected_if_done()) is not None:
            return rejected
        part, checksum = simulator.make_part(self.split, self.rows, seed), 0
        for name, file in self.files.items():
            checksum = file.write(self.rows.start, part.fields[name], checksum)
        write_text(self.mark, json.dumps({"checksum": checksum, "rejected": dict(part.rejected)}))
        return part.rejected

    def _rejected_if_done(self) -> Mapping[str, int] | None:
        try:
            mark, checksum = json.loads(self.mark.read_bytes()), 0
        except (OSError, ValueError):
            return None
        for file in self.files.values():
            checksum = file.checksum(self.rows, checksum)
        return mark["rejected"] if checksum == mark["checksum"] else None
