"""Converts JSON lines to Parquet, and prints the seconds, the CPU seconds and the peak bytes."""

import resource
import sys
import time

import pyarrow.json
import pyarrow.parquet


def main(source: str, target: str) -> None:
    started, cpu = time.monotonic(), time.process_time()
    pyarrow.parquet.write_table(pyarrow.json.read_json(source), target, compression="snappy")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(time.monotonic() - started, time.process_time() - cpu, peak)


if __name__ == "__main__":
    main(*sys.argv[1:])
