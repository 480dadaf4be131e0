//! Keeps long work for one frame from stopping the other connections of a runtime thread.
//!
//! Handing a thread's tasks to another thread costs about as much as a small frame does. So that is
//! done only for work that is known to be large, and for all work after some has turned out slow.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::runtime::{Handle, RuntimeFlavor};

/// Work that takes longer is slow, as with a costly pattern in a filter.
const SLOW: Duration = Duration::from_millis(100);
/// How long after slow work more of it is expected.
const SLOW_PERIOD_SECONDS: u64 = 10;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
/// In seconds since `START`.
static SLOW_UNTIL: AtomicU64 = AtomicU64::new(0);

/// Runs `work`, which is usually short, unless it `is_large`.
pub fn run<T>(is_large: bool, work: impl FnOnce() -> T) -> T {
    let started = START.elapsed();
    let expects_slow = started.as_secs() < SLOW_UNTIL.load(Ordering::Relaxed);
    let result = match is_large || expects_slow {
        true => block(work),
        false => work(),
    };
    let ended = START.elapsed();
    if !is_large && ended.saturating_sub(started) > SLOW {
        SLOW_UNTIL.store(ended.as_secs() + SLOW_PERIOD_SECONDS, Ordering::Relaxed);
    }
    result
}

/// Runs `work` here, while another thread takes over this one's tasks.
pub fn block<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    /// Whether a second task gets to run on a runtime of one thread while the work lasts.
    async fn lets_others_run(is_large: bool) -> bool {
        let task = tokio::spawn(async move {
            let (ran, has_run) = mpsc::channel();
            tokio::spawn(async move { ran.send(()) });
            run(is_large, || has_run.recv_timeout(SLOW * 300).is_ok())
        });
        task.await.unwrap()
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn large_work_and_work_after_slow_work_let_other_tasks_run() {
        assert!(lets_others_run(true).await);
        run(false, || std::thread::sleep(SLOW * 2));
        assert!(lets_others_run(false).await);
    }
}
