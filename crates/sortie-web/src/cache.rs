//! Values that requests share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MAX_IDLE: Duration = Duration::from_secs(30);

/// Keeps a value for each key while it is in use.
#[derive(Default)]
pub(crate) struct Cache<T>(Mutex<HashMap<String, (Arc<T>, Instant)>>);

impl<T: Default> Cache<T> {
    pub fn get(&self, key: &str) -> Arc<T> {
        let mut entries = self.0.lock();
        let entry =
            entries.entry(key.to_owned()).or_insert_with(|| (Arc::default(), Instant::now()));
        entry.1 = Instant::now();
        entry.0.clone()
    }

    pub fn forget_idle(&self) {
        self.0
            .lock()
            .retain(|_, (value, used)| Arc::strong_count(value) > 1 || used.elapsed() < MAX_IDLE);
    }
}

/// A value that is made again when it is old. The longer that takes, the longer it lasts.
pub(crate) struct Fresh<T> {
    latest: Mutex<Option<(Arc<T>, Instant)>>,
    making: Mutex<()>,
}

impl<T> Default for Fresh<T> {
    fn default() -> Self {
        Self { latest: Mutex::default(), making: Mutex::default() }
    }
}

impl<T> Fresh<T> {
    pub fn expire_if(&self, is_outdated: impl Fn(&T) -> bool) {
        self.latest.lock().take_if(|(value, _)| is_outdated(value));
    }

    /// While one caller makes a new value the others get the old one, if it `is_usable`.
    pub fn get<E>(
        &self,
        lifetime: Duration,
        is_usable: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let usable = || self.latest.lock().clone().filter(|(value, _)| is_usable(value));
        let _making = match (usable(), self.making.try_lock()) {
            (Some((value, _)), None) => return Ok(value),
            (_, making) => making.unwrap_or_else(|| self.making.lock()),
        };
        if let Some((value, _)) = usable().filter(|(_, until)| Instant::now() < *until) {
            return Ok(value);
        }
        let started = Instant::now();
        let value = Arc::new(make()?);
        let until = Instant::now() + lifetime.max(started.elapsed() * 5);
        *self.latest.lock() = Some((value.clone(), until));
        Ok(value)
    }
}
