"""Drains one Kafka topic into one Hadoop with Flume and with logchute, and compares them.

rate      events a second, CPU and memory of each
kills     what each doubles and loses when it is killed
takeover  logchute goes on with Flume's group, and reads what a Kafka channel wrote
"""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from . import access_log, flume
from .access_log import Arrivals, Outcome
from .cluster import Cluster
from .collector import Collector, webhdfs
from .flume import Flume, Subscription, Tuning
from .kafka import Broker, Kafka, unique
from .process import PATIENCE, Process

PARTITIONS = 6
PARTS = ("rate", "kills", "takeover")
PROGRAMS = {
    "flume-file": "Flume, file channel",
    "flume-file-parallel": "Flume, file channel, parallel sinks",
    "flume-kafka": "Flume, Kafka channel, parallel sinks",
    "logchute-text": "logchute, `format text`",
    "logchute-json": "logchute, `format json`",
}
# Beside Flume with its file channel.
TARGET_RATE, TARGET_CPU, TARGET_MIB = 3, 1 / 5, 96
# A JVM counts as warm once this share of the events is in HDFS.
WARM_SHARE = 1 / 3
# Longer than an idle sink of Flume sleeps.
QUIET_SECONDS = 6


@dataclass(frozen=True)
class Topic:
    name: str
    events: int
    bytes: int


@dataclass(frozen=True)
class Cost:
    events_per_second: float
    cpu_per_million: float


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu_seconds: float
    events: float

    def since(self, earlier: "Sample") -> Cost:
        events = self.events - earlier.events
        cpu_seconds = self.cpu_seconds - earlier.cpu_seconds
        return Cost(events / (self.seconds - earlier.seconds), cpu_seconds / events * 1e6)


@dataclass(frozen=True)
class Measurement:
    whole: Cost
    # Only Flume has it. logchute reads too far ahead of its writes for a part of a run to count.
    warm: Cost | None
    peak_mib: float
    outcome: Outcome


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def watch(process: Process, what: str, condition: Callable[[], object]) -> None:
    """Like `Process.wait_for`, at a pace that stays quick enough to time things by."""
    deadline = time.monotonic() + 2 * PATIENCE
    while not condition():
        if not process.running or time.monotonic() > deadline:
            raise ChildProcessError(
                f"{process.log_path} never got to {what}:\n{process.log[-4000:]}"
            )
        time.sleep(0.04)


@contextmanager
def running(process: Process) -> Iterator[None]:
    try:
        # A collector's own `start` waits for readiness, by which time it may have read a lot.
        Process.start(process)
        yield
    finally:
        process.kill()


@dataclass(frozen=True)
class Bench:
    """Each run has a group of its own, and a folder of that name here and in HDFS."""

    folder: Path
    cluster: Cluster
    kafka: Kafka
    jars: Path
    tuning: Tuning

    def fill(self, events: int) -> Topic:
        name = self.kafka.topic(PARTITIONS)
        self.kafka.produce(name, map(access_log.event, range(events)), {"linger.ms": 100})
        return Topic(name, events, access_log.size(events))

    def program(self, name: str, topic: str, group: str, source: str = "") -> Process:
        """`source` has further lines for logchute's `<source>`."""
        folder = self.folder / unique(name)
        subscription = Subscription(self.kafka.address, topic, group)
        self.cluster.hdfs.mkdir(f"/{group}")
        if name.startswith("logchute"):
            return self._logchute(folder, subscription, name.partition("-")[2], source)
        tuning = replace(self.tuning, sinks=1) if name == "flume-file" else self.tuning
        sinks = flume.hdfs_sinks(f"hdfs://{self.cluster.rpc_addresses['nn0']}/{group}", tuning)
        if name == "flume-kafka":
            return Flume(folder, self.jars, flume.kafka_channel(subscription, tuning, False), sinks)
        reader = flume.kafka_source(subscription, tuning)
        return Flume(folder, self.jars, reader, flume.file_channel(tuning), sinks)

    def _logchute(self, folder: Path, to: Subscription, format: str, source: str) -> Collector:
        output = webhdfs(
            self.cluster.addresses.conf,
            f"/{to.group}/access.${{hostname}}.log",
            buffer=f"@type file\npath {folder}/buffer\nflush_interval 1\nchunk_limit_size 16m",
            keys="[]",
            format="@type json" if format == "json" else "@type single_value",
            pattern=to.topic,
        )
        conf = f"""
            <source>
              @type kafka_group
              brokers {to.brokers}
              topics {to.topic}
              consumer_group {to.group}
              session_timeout {flume.SESSION_SECONDS}
              format {format}
              {source}
            </source>
            {output}
        """
        return Collector(folder, conf)

    def measure(self, name: str, topic: Topic) -> Measurement:
        """From when the program has its partitions until a reader of HDFS has the last event."""
        group = unique(name)
        process, arrivals = self.program(name, topic.name, group), Arrivals(self.cluster)

        def sample() -> Sample:
            events = arrivals.bytes() / topic.bytes * topic.events
            return Sample(time.monotonic(), cpu_seconds(process), events)

        # What the last run left in the page cache is not written out during this one.
        os.sync()
        with running(process):
            watch(process, "its partitions", lambda: self.kafka.members(group))
            first = sample()
            watch(process, "a steady pace", lambda: arrivals.bytes() >= topic.bytes * WARM_SHARE)
            warm = sample()
            watch(process, "the last event", lambda: arrivals.bytes() >= topic.bytes)
            if isinstance(process, Collector):
                watch(process, "closing its file", lambda: self._listed(group) >= topic.bytes)
            last, mib = sample(), peak_mib(process)
            outcome = access_log.outcome(self.cluster, f"/{group}", topic.events)
        has_warmed = isinstance(process, Flume) and warm.events < last.events
        return Measurement(
            last.since(first), last.since(warm) if has_warmed else None, mib, outcome
        )

    def kill(self, name: str, topic: Topic, kills: int) -> Outcome:
        """The kills come while the first half of the topic arrives in HDFS, each after progress."""
        group = unique(name)
        process, arrivals = self.program(name, topic.name, group), Arrivals(self.cluster)
        for _ in range(kills):
            goal = arrivals.bytes() + random.uniform(0.5, 1) * topic.bytes / 2 / kills
            self._run_until(process, arrivals, min(goal, topic.bytes))
        with running(process):
            self._finish(process, group, topic.name, arrivals, topic.bytes)
        return access_log.outcome(self.cluster, f"/{group}", topic.events)

    def take_over(self, events: int) -> Outcome:
        """Flume delivers half of the events and is stopped. logchute gets its group."""
        group, topic, arrivals = unique("takeover"), self.fill(events // 2), Arrivals(self.cluster)
        process = self.program("flume-file", topic.name, group)
        with running(process):
            self._finish(process, group, topic.name, arrivals, topic.bytes)
            process.stop()
        self.kafka.produce(topic.name, map(access_log.event, range(topic.events, events)))
        process = self.program("logchute-text", topic.name, group)
        with running(process):
            self._finish(process, group, topic.name, arrivals, access_log.size(events))
        return access_log.outcome(self.cluster, f"/{group}", events)

    def read_channel(self, events: int) -> Outcome:
        """Flume puts the events into a Kafka channel, in its own format, and logchute drains it."""
        topic, tuning = self.fill(events), Tuning()
        source = Subscription(self.kafka.address, topic.name, unique("flume"))
        channel = Subscription(self.kafka.address, self.kafka.topic(PARTITIONS), unique("channel"))
        parts = flume.kafka_source(source, tuning), flume.kafka_channel(channel, tuning, True)
        process: Process = Flume(self.folder / source.group, self.jars, *parts)
        with running(process):
            process.wait_for("a full channel", lambda: self._has_read(source.group, source.topic))
        arrivals = Arrivals(self.cluster)
        process = self.program(
            "logchute-json", channel.topic, channel.group, "parse_as_flume_event true"
        )
        with running(process):
            self._finish(process, channel.group, channel.topic, arrivals, topic.bytes)
        return access_log.outcome(self.cluster, f"/{channel.group}", events)

    def _listed(self, group: str) -> int:
        return sum(file.length for file in self.cluster.hdfs.files(f"/{group}") if file.visible)

    def _has_read(self, group: str, topic: str) -> bool:
        ends = {partition: end for partition, end in self.kafka.ends(topic).items() if end}
        return ends.items() <= self.kafka.offsets(group, topic).items()

    def _run_until(self, process: Process, arrivals: Arrivals, goal: float) -> None:
        with running(process):
            watch(process, "its kill", lambda: arrivals.bytes() >= goal)

    def _finish(
        self, process: Process, group: str, topic: str, arrivals: Arrivals, size: int
    ) -> None:
        """Waits until no more comes. With doubles or losses, the bytes alone cannot tell."""
        process.wait_for("the end of the topic", lambda: self._has_read(group, topic))
        if isinstance(process, Collector):
            process.drain()
        arrived, changed = arrivals.bytes(), time.monotonic()
        while time.monotonic() - changed < QUIET_SECONDS * (1 if arrived >= size else 5):
            time.sleep(0.2)
            if (now := arrivals.bytes()) != arrived:
                arrived, changed = now, time.monotonic()


def row(*cells: object) -> None:
    print("|", " | ".join(f"{it:,}" if isinstance(it, int) else str(it) for it in cells), "|")


def table(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def report_rates(bench: Bench, programs: list[str], events: int) -> bool:
    """Returns whether each program delivered every event once."""
    # The servers load their classes for WebHDFS and for transactions at the first use.
    bench.measure("logchute-text", bench.fill(100_000))
    topic = bench.fill(events)
    table(
        f"{events:,} events of {topic.bytes / events - 1:.0f} bytes in {PARTITIONS} partitions. "
        "In brackets: without the first third, while the JVM warms up.",
        *("Program", "Events a second", "CPU seconds a million", "Peak RSS, MiB", "In HDFS"),
    )
    results = {}
    for name in programs:
        results[name] = result = bench.measure(name, topic)
        rate = f"{result.whole.events_per_second:,.0f}"
        cpu = f"{result.whole.cpu_per_million:.2f}"
        if result.warm:
            rate += f" ({result.warm.events_per_second:,.0f})"
            cpu += f" ({result.warm.cpu_per_million:.2f})"
        landed = "each once" if result.outcome.is_exact else result.outcome
        row(PROGRAMS[name], rate, cpu, f"{result.peak_mib:.0f}", landed)
    report_ratios(results)
    return all(result.outcome.is_exact for result in results.values())


def report_ratios(results: dict[str, Measurement]) -> None:
    ours = {name: result for name, result in results.items() if name.startswith("logchute")}
    if not ours or ours == results:
        return
    table(
        f"Against Flume's best rate and its least CPU. The target, beside its file channel: "
        f"{TARGET_RATE} times the rate on {TARGET_CPU:.0%} of the CPU, within {TARGET_MIB} MiB.",
        *("Program", "Beside", "Rate", "CPU", "Target"),
    )
    for channel, prefix in {"file channel": "flume-file", "Kafka channel": "flume-kafka"}.items():
        runs = [result for name, result in results.items() if name.startswith(prefix)]
        costs = [cost for run in runs for cost in (run.whole, run.warm) if cost]
        for name, result in ours.items() if costs else ():
            rate = result.whole.events_per_second / max(it.events_per_second for it in costs)
            cpu = result.whole.cpu_per_million / min(it.cpu_per_million for it in costs)
            target = verdict(rate, cpu, result.peak_mib) if prefix == "flume-file" else ""
            row(PROGRAMS[name], channel, f"{rate:.1f} times", f"{cpu:.1%}", target)


def verdict(rate: float, cpu: float, mib: float) -> str:
    targets = {"rate": rate >= TARGET_RATE, "CPU": cpu <= TARGET_CPU, "memory": mib <= TARGET_MIB}
    missed = ", ".join(target for target, is_met in targets.items() if not is_met)
    return f"MISSED: {missed}" if missed else "met"


def report_kills(bench: Bench, programs: list[str], events: int, kills: int) -> bool:
    """Runs each channel and logchute once. Returns whether logchute was exact."""
    topic, is_exact = bench.fill(events), True
    table(f"{events:,} events and {kills} SIGKILLs.", "Program", "Doubled", "Lost", "Torn lines")
    ours = [name for name in programs if name.startswith("logchute")][:1]
    for name in [name for name in programs if name in ("flume-file", "flume-kafka")] + ours:
        outcome = bench.kill(name, topic, kills)
        row(PROGRAMS[name], outcome.doubled, outcome.lost, outcome.torn)
        is_exact &= outcome.is_exact or name not in ours
    return is_exact


def report_takeover(bench: Bench, events: int = 20_000) -> bool:
    """Returns whether every event was delivered once."""
    is_exact = True
    table(f"{events:,} events, first through Flume.", "logchute", "Doubled", "Lost", "Torn lines")
    for title, check in {
        "Takes over its group": bench.take_over,
        "Reads its Kafka channel": bench.read_channel,
    }.items():
        outcome = check(events)
        row(title, outcome.doubled, outcome.lost, outcome.torn)
        is_exact &= outcome.is_exact
    return is_exact


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/hadoop/bench-kafka",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--flume", type=Path, default=os.environ.get("FLUME_LIB"), help="its jars; or FLUME_LIB")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    add("--events", type=positive, default=1_200_000, help="in the part rate (%(default)s)")
    add("--kill-events", type=positive, default=400_000, help="in the part kills (%(default)s)")
    add("--kills", type=positive, default=3, help="of each program (%(default)s)")
    add("--flume-batch", type=positive, default=Tuning.batch, help="events (%(default)s)")
    add("--flume-sinks", type=positive, default=2, help="where they are parallel (%(default)s)")
    options = parser.parse_args()
    needs_flume = "takeover" in options.parts or any("flume" in it for it in options.programs)
    options.flume = (options.flume or Path(os.devnull)).resolve()
    if needs_flume and (missing := flume.missing_artifacts(options.flume)):
        sys.exit(
            "CANNOT RUN: Flume's jars are missing. Give --flume or FLUME_LIB the `lib` folder of "
            f"Flume {flume.VERSION}, or a folder with these Maven artifacts and their "
            "dependencies:\n  " + "\n  ".join(missing)
        )
    return options


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    folder = Path(tempfile.mkdtemp(prefix="logchute-bench-kafka-"))
    tuning = Tuning(options.flume_batch, options.flume_sinks)
    print(f"Logs and confs are in {folder}, which stays if the run fails.")
    print(
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}. Flume's batch: {tuning.batch:,}."
    )
    with Cluster(folder / "hadoop") as cluster, Broker(folder / "kafka") as broker:
        bench = Bench(folder, cluster, broker.kafka, options.flume, tuning)
        parts: dict[str, Callable[[], bool]] = {
            "rate": lambda: report_rates(bench, options.programs, options.events),
            "kills": lambda: report_kills(
                bench, options.programs, options.kill_events, options.kills
            ),
            "takeover": lambda: report_takeover(bench),
        }
        failed = [part for part in options.parts if not parts[part]()]
    if failed:
        sys.exit(f"FAILED: events were lost, doubled or torn in {', '.join(failed)}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
