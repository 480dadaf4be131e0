//! Encoders that are kept between pieces.

use parking_lot::Mutex;

/// It holds as many as have been in use at once. One per thread would be too many, since each
/// write that waits for the network keeps a thread.
pub struct Pool<T> {
    idle: Mutex<Vec<T>>,
    make: fn() -> T,
}

impl<T> Pool<T> {
    pub const fn new(make: fn() -> T) -> Self {
        let idle = Mutex::new(Vec::new());
        Self { idle, make }
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let idle = self.idle.lock().pop();
        let mut encoder = idle.unwrap_or_else(self.make);
        let result = work(&mut encoder);
        self.idle.lock().push(encoder);
        result
    }
}
