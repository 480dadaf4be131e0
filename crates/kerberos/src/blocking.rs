//! A deadline for work that blocks a thread and cannot be cancelled.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;

/// A value that one blocking thread uses at a time. Work that hangs keeps the value, so however
/// often it is asked for again, only one thread is lost to it.
#[derive(Default)]
pub struct Blocking<T>(Arc<Mutex<T>>);

impl<T: Send + 'static> Blocking<T> {
    /// Takes the value.
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    /// `None` if `work` has not returned within `limit`, which includes the wait for earlier work.
    pub async fn run<R: Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> Option<R> {
        let run = async {
            let mut value = Arc::clone(&self.0).lock_owned().await;
            tokio::task::spawn_blocking(move || work(&mut value)).await
        };
        timeout(limit, run).await.ok()?.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_hangs_is_given_up_and_starts_no_second_thread() {
        let (runs, short) = (Blocking::new(0), Duration::from_millis(50));
        let (release, released) = std::sync::mpsc::channel::<()>();
        assert_eq!(runs.run(short, move |_| released.recv()).await, None);
        assert_eq!(runs.run(short, |runs| *runs += 1).await, None);
        drop(release);
        assert_eq!(runs.run(Duration::MAX, |runs| *runs).await, Some(0));
    }
}
