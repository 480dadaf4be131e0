//! Settings for the system's allocator.

/// Tunes glibc's allocator, unless the environment does.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn tune() {
    use nix::libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, mallopt};

    let cores = std::thread::available_parallelism().map_or(1, std::num::NonZeroUsize::get);
    let settings = [
        // Files are written on short-lived threads, which wander over eight arenas a core and leave
        // free memory in each. In a soak on two cores that added 13 MiB in a quarter of an hour.
        (
            "MALLOC_ARENA_MAX",
            M_ARENA_MAX,
            cores.try_into().unwrap_or(i32::MAX),
        ),
        // Blocks come and go by the thousand a second. Giving their pages back each time would
        // cost a page fault for each.
        ("MALLOC_MMAP_THRESHOLD_", M_MMAP_THRESHOLD, 2 << 20),
        ("MALLOC_TRIM_THRESHOLD_", M_TRIM_THRESHOLD, 4 << 20),
    ];
    for (variable, setting, value) in settings {
        if std::env::var_os(variable).is_none() {
            // SAFETY: `mallopt` takes two integers, and is called before any other thread exists.
            unsafe { mallopt(setting, value) };
        }
    }
}

/// Other allocators need no help.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn tune() {}
