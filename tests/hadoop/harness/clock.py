"""A wall clock for collectors, which a test can step."""

import time
from pathlib import Path


class Clock:
    """Runs `offset` seconds ahead of the real one in a process that is given `env`."""

    def __init__(self, folder: Path, offset: int = 0) -> None:
        self._file = folder / "clock"
        self._offset = 0
        self.step(offset)
        self.env = {
            "LD_PRELOAD": str(next(Path("/usr/lib").glob("**/faketime/libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }

    def now(self) -> float:
        return time.time() + self._offset

    def step(self, seconds: int) -> None:
        self._offset += seconds
        new = self._file.with_suffix(".new")
        new.write_text(f"{self._offset:+}")
        new.replace(self._file)
