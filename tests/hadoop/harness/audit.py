"""`logchute audit` and `logchute drain` for a collector's conf."""

import json
import os
import subprocess
from dataclasses import dataclass
from typing import Any

from .collector import Collector
from .process import PATIENCE


def manifest(folder: str, interval: float = 1) -> str:
    """The section for an output."""
    return f"<manifest>\npath {folder}\ninterval {interval}\n</manifest>"


def run(collector: Collector, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [os.environ["LOGCHUTE"], *arguments, "-c", str(collector.conf_path)]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=PATIENCE)


@dataclass(frozen=True)
class Audit:
    """`report` is empty if the audit could not be made, and `error` then says why."""

    status: int
    report: dict[str, Any]
    error: str

    @classmethod
    def of(cls, collector: Collector, *arguments: str) -> "Audit":
        done = run(collector, "audit", "--json", *arguments)
        report = json.loads(done.stdout)["clusters"][0]["report"] if done.stdout else {}
        return cls(done.returncode, report, done.stderr)

    def total(self, term: str) -> int:
        return sum(output["total"][term] for output in self.report["outputs"].values())

    @property
    def findings(self) -> list[tuple[str, str]]:
        return [(it["problem"], it["subject"]) for it in self.report.get("findings", [])]
