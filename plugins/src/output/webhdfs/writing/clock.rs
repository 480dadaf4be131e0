//! Keeps a step of the wall clock from lengthening or shortening a sink's waits.

/// The steps that the scheduler has reported.
#[derive(Default)]
pub struct ClockSteps {
    total_millis: i64,
    /// The first reading since the start or the last step.
    resumed_millis: Option<i64>,
}

impl ClockSteps {
    pub fn note(&mut self, step_millis: i64) {
        self.total_millis += step_millis;
        self.resumed_millis = None;
    }

    /// What the wall clock would show if it had never stepped. The commit protocol goes by this.
    pub fn steady(&self, wall_millis: i64) -> i64 {
        wall_millis - self.total_millis
    }

    /// The reverse of [`Self::steady`].
    pub fn wall(&self, steady_millis: i64) -> i64 {
        steady_millis.saturating_add(self.total_millis)
    }

    /// Since when the wall clock has been watched and has not stepped.
    pub fn resumed_millis(&mut self, now_millis: i64) -> i64 {
        *self.resumed_millis.get_or_insert(now_millis)
    }
}
