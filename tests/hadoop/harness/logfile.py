"""An application's log file, and the real logrotate at work on it."""

import fcntl
import gzip
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from .events import line
from .process import PATIENCE, wait_for

LOGROTATE = shutil.which("logrotate", path=f"{os.environ['PATH']}:/usr/sbin")

_BATCH_LINES = 100
_BATCH_PAUSE = 0.008
_ROTATION_PAUSE = 0.2


class LogFile:
    """Numbered JSON lines in `path`. Like a `Sender`, it has a `name` and a `count`."""

    def __init__(self, folder: Path) -> None:
        self.name = "app"
        self.count = 0
        self.rotations = 0
        self.path = folder / "logs" / "app.log"
        self.path.parent.mkdir(mode=0o755)
        self.path.touch()
        self._folder = folder
        self._lock_path = folder / "writing"

    def write(self, count: int) -> None:
        """Appends about 10,000 lines a second, and opens the file anew for each hundred."""
        end = self.count + count
        while self.count < end:
            numbers = range(self.count, min(self.count + _BATCH_LINES, end))
            with self._lock_path.open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                with open(wait_for("logrotate to create the file", self._open), "wb") as file:
                    file.write(b"".join(line(self.name, n) for n in numbers))
            self.count = numbers.stop
            time.sleep(_BATCH_PAUSE)

    def _open(self) -> int | None:
        with suppress(FileNotFoundError):
            return os.open(self.path, os.O_WRONLY | os.O_APPEND)
        return None

    def lines(self) -> set[bytes]:
        """The whole lines in the file and in all its rotations."""
        found: set[bytes] = set()
        for path in self.path.parent.iterdir():
            content = path.read_bytes()
            content = gzip.decompress(content) if path.suffix == ".gz" else content
            found.update(text for text in content.splitlines(True) if text.endswith(b"}\n"))
        return found

    @contextmanager
    def rotated(self, directives: str) -> Iterator[None]:
        """Runs logrotate every 0.2 s while the block runs, with its own conf and state file."""
        assert LOGROTATE
        conf = self._folder / "logrotate.conf"
        # The script waits until the writer has left the old file, as a signal to reopen would.
        conf.write_text(f"""
            "{self.path}" {{
              rotate 1000
              {directives}
              postrotate
                flock "{self._lock_path}" true
              endscript
            }}
        """)
        conf.chmod(0o644)
        command = [LOGROTATE, "--force", "--state", f"{self._folder}/logrotate.state", str(conf)]
        done = threading.Event()

        def rotate() -> None:
            pause = _ROTATION_PAUSE
            while not done.wait(pause):
                started = time.monotonic()
                subprocess.run(command, check=True, timeout=PATIENCE)
                self.rotations += 1
                pause = max(0, started + _ROTATION_PAUSE - time.monotonic())

        with ThreadPoolExecutor(1) as pool:
            rotating = pool.submit(rotate)
            try:
                yield
            finally:
                done.set()
                rotating.result()

    def wait_for_rotations(self, count: int) -> None:
        goal = self.rotations + count
        wait_for(f"{count} more rotations", lambda: self.rotations >= goal)
