"""Writes to real Hadoop under random faults. Checks the files, the audit, counters and leaks."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import faults
from .audit import Audit, manifest, run
from .cluster import Addresses, Cluster
from .collector import Collector, webhdfs
from .events import Tally, steady_load, tally
from .hdfs import Hdfs
from .proxy import Call, Handler, Proxy, relay

# Each way to write a file: its name and its settings.
OUTPUTS = {
    "plain": ("a.log", ""),
    "gzip": ("a.log", "compress gzip"),
    "rolled": ("a.%{index}.log", "<roll>\nrecords 10000\nidle_timeout 5\n</roll>"),
    "batches": ("${chunk_id}.log", "append false"),
}
BUFFER = "timekey 60\ntimekey_wait 10\nflush_mode interval\nflush_interval 1"
FATES = ("received", "resent", "refused", "written")
SPOILED_SHARE = 0.05
# What the last third of a run may use beyond the middle third.
SLACK = {"MiB": 4, "descriptors": 8}

Usage = dict[str, float]


class Host:
    """A collector with a sender for each output."""

    def __init__(self, name: str, folder: Path, cluster: Addresses) -> None:
        self.name = name
        outputs = "".join(
            webhdfs(
                cluster.conf,
                f"/{name}/{output}/%Y%m%d%H%M/{file}",
                f"read_timeout 5\nhostname {name}\n{settings}\n{manifest('/_manifest', 5)}",
                buffer=BUFFER,
                pattern=output,
            )
            for output, (file, settings) in OUTPUTS.items()
        )
        self.collector = Collector(folder / name, outputs)
        self.senders = [self.collector.sender(output) for output in OUTPUTS]

    def usage(self) -> Usage:
        process = Path(f"/proc/{self.collector.pid}")
        resident_kib = (process / "status").read_text().partition("VmRSS:")[2].split()[0]
        descriptors = len(list((process / "fd").iterdir()))
        return {"MiB": round(int(resident_kib) / 1024, 1), "descriptors": descriptors}

    def check_files(self, hdfs: Hdfs) -> bool:
        self.collector.drain()
        self.collector.wait_for(
            "no hidden file", lambda: all(file.visible for file in hdfs.files(f"/{self.name}"))
        )
        exact = True
        for sender in self.senders:
            files = hdfs.files(f"/{self.name}/{sender.name}")
            found = tally((hdfs.text(file.path) for file in files), {sender.name: sender.count})
            print(f"{self.name}/{sender.name}: {sender.count} events, {len(files)} files, {found}")
            exact &= found == Tally()
        return exact

    def check_counters(self) -> bool:
        """Exact files hold what was sent, so the counters are compared with that."""
        sent = sum(sender.count for sender in self.senders)
        counted = {fate: self.collector.events(fate) for fate in FATES}
        print(f"{self.name}: sent {sent}, counted {counted}")
        kept = counted["received"] - counted["resent"] - counted["refused"]
        return kept == counted["written"] == sent


class Havoc:
    """Spoils some requests all the time, and does something worse on each `strike`."""

    def __init__(
        self, seed: int, cluster: Cluster, reloaded: Collector, crashed: Collector
    ) -> None:
        self.done: Counter[str] = Counter()
        self._random = random.Random(seed)
        self._cluster, self._reloaded, self._crashed = cluster, reloaded, crashed

    def choose(self, call: Call) -> Handler:
        if self._random.random() > SPOILED_SHARE:
            return relay
        if call.is_upload:
            fault = self._random.choice(faults.UPLOAD_FAULTS)
        elif call.op in ("RENAME", "TRUNCATE", "DELETE"):
            fault = self._random.choice([faults.reply_lost, faults.gateway_timeout])
        else:
            return relay
        self.done[fault.__name__] += 1
        return fault

    def strike(self) -> str:
        strikes: list[Callable[[], None]] = [
            self.fail_over,
            self.kill_namenode,
            self.kill_datanode,
            self.freeze_daemon,
            self.safe_mode,
            self.crash_collector,
            self.reload_collector,
        ]
        strike = self._random.choice(strikes)
        strike()
        self._cluster.heal()
        self.done[strike.__name__] += 1
        return strike.__name__

    def pause(self) -> None:
        time.sleep(self._random.uniform(1, 8))

    def fail_over(self) -> None:
        self._cluster.fail_over(1 - self._cluster.active)

    def kill_namenode(self) -> None:
        self._cluster.namenodes[self._cluster.active].kill()
        self.pause()
        self.fail_over()

    def kill_datanode(self) -> None:
        self._random.choice(self._cluster.datanodes).kill()
        self.pause()

    def freeze_daemon(self) -> None:
        daemon = self._random.choice([*self._cluster.namenodes, *self._cluster.datanodes])
        daemon.send_signal(signal.SIGSTOP)
        self.pause()
        daemon.send_signal(signal.SIGCONT)

    def safe_mode(self) -> None:
        self._cluster.safe_mode("enter")
        self.pause()
        self._cluster.safe_mode("leave")

    def crash_collector(self) -> None:
        self._crashed.crash()

    def reload_collector(self) -> None:
        self._reloaded.send_signal(signal.SIGHUP)


@contextmanager
def sampling(host: Host) -> Iterator[list[Usage]]:
    """Collects the host's usage every second while the block runs."""
    samples = [host.usage()]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(1):
            samples.append(host.usage())

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def is_flat(samples: list[Usage]) -> bool:
    """A fault raises the peaks and a leak the floor. The first third is for warming up."""
    third = len(samples) // 3
    flat = True
    for unit, slack in SLACK.items():
        values = [sample[unit] for sample in samples]
        middle, last = min(values[third : 2 * third + 1]), min(values[2 * third :])
        print(f"{unit}: least {middle} in the middle third, {last} in the last; most {max(values)}")
        flat &= last <= middle + slack
    return flat


def check_audit(hosts: list[Host]) -> bool:
    """Drains the collectors, after which every byte must be compared and every event delivered."""
    drains = [run(host.collector, "drain").returncode for host in hosts]
    audit = Audit.of(hosts[0].collector, "--verify")
    sent = sum(sender.count for host in hosts for sender in host.senders)
    totals = [audit.total(term) for term in ("stored", "delivered")] if audit.report else []
    print(f"Drains {drains}; audit {audit.status}: sent {sent}, stored and delivered {totals}")
    print(*audit.findings, audit.error, sep="\n", end="")
    return not any(drains) and audit.status == 0 and totals == [sent, sent]


def soak(folder: Path, minutes: float, seed: int) -> bool:
    with ExitStack() as running:
        cluster = running.enter_context(Cluster(folder, namenodes=2, datanodes=3))
        proxy = running.enter_context(Proxy())
        # Memory and counters start afresh at a crash, so one collector is spared those.
        hosts = [
            Host(name, folder, cluster.addresses.through(proxy)) for name in ("kept", "killed")
        ]
        kept, killed = hosts
        havoc = Havoc(seed, cluster, kept.collector, killed.collector)
        proxy.choose = havoc.choose
        audits: Counter[int] = Counter()
        with ExitStack() as loads:
            for host in hosts:
                running.callback(host.collector.kill)
                host.collector.start()
                for sender in host.senders:
                    loads.enter_context(steady_load(sender, per_frame=40, tag=sender.name))
            samples = loads.enter_context(sampling(kept))
            began = time.monotonic()
            while (elapsed := time.monotonic() - began) < minutes * 60:
                strike = havoc.strike()
                audit = Audit.of(kept.collector)
                audits[audit.status] += 1
                havoc.pause()
                print(f"{elapsed:5.0f} s  {strike:17} {samples[-1]}", *audit.findings, audit.error)
        proxy.choose = lambda _: relay
        proxy.wait_until_idle()
        print(f"Faults: {dict(havoc.done)}")
        checks = [host.check_files(cluster.hdfs) for host in hosts]
        print(f"Audits meanwhile, by their status: {dict(audits)}")
        checks += [kept.check_counters(), is_flat(samples), audits[0] > 0 and not audits[1]]
        return all([*checks, check_audit(hosts)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/hadoop/soak", description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=20)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    folder = Path(tempfile.mkdtemp(prefix="logchute-soak-"))
    print(f"Seed {options.seed}. Logs are in {folder}, which stays if the run fails.")
    if not soak(folder, options.minutes, options.seed):
        sys.exit("FAILED")
    shutil.rmtree(folder)
    print("Passed")


if __name__ == "__main__":
    main()
