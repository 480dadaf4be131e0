//! The process's own metrics, under the names that every Prometheus client uses.

use std::fs;
use std::time::SystemTime;

use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage};
use nix::sys::time::TimeValLike;

use super::exposition::Exposition;
use super::snapshot::unix_seconds;

/// Adds those that this system can tell.
pub fn add(out: &mut Exposition, started: SystemTime) {
    let as_float = |number: Option<u64>| number.map(|number| number as f64);
    let limit = getrlimit(Resource::RLIMIT_NOFILE).ok();
    let descriptors = fs::read_dir("/proc/self/fd").ok();
    #[rustfmt::skip]
    let gauges = [
        ("process_start_time_seconds", "When the process started.", Some(unix_seconds(started))),
        ("process_resident_memory_bytes", "Resident memory.", as_float(resident_bytes())),
        ("process_open_fds", "Open descriptors.", descriptors.map(|open| open.count() as f64)),
        ("process_max_fds", "The limit on open descriptors.", as_float(limit.map(|(soft, _)| soft))),
    ];
    for (name, help, value) in gauges {
        if let Some(value) = value {
            out.gauge(name, help, &[], value);
        }
    }
    if let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) {
        let seconds = (usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1e3;
        out.counter("process_cpu_seconds_total", "CPU time.", &[], seconds);
    }
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let value = status.lines().find_map(|l| l.strip_prefix("VmRSS:"))?;
    Some(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
