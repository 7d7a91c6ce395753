//! The time until which this process may act without renewing its Lease.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use tokio::time::Instant;

/// A deadline that has passed cannot be extended.
#[derive(Clone, Debug)]
pub struct LeaseDeadline(Arc<Mutex<Option<Instant>>>);

impl LeaseDeadline {
    /// With `None` there is no deadline.
    pub fn until(end: Option<Instant>) -> Self {
        Self(Arc::new(Mutex::new(end)))
    }

    /// Returns false if it is too late.
    pub fn extend(&self, new_end: Instant) -> bool {
        let mut end = self.end();
        let holds = is_ahead(*end);
        if holds {
            *end = Some(new_end);
        }
        holds
    }

    /// Makes progress on `work` only until the deadline. The clock is read at every step, so a
    /// process that wakes from a long pause does not act before it notices that it was replaced.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        poll_fn(|context| {
            let holds = is_ahead(*self.end());
            if holds { work.as_mut().poll(context) } else { Poll::Pending }
        })
        .await
    }

    fn end(&self) -> MutexGuard<'_, Option<Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_ahead(end: Option<Instant>) -> bool {
    end.is_none_or(|end| Instant::now() < end)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn work_stops_for_good_when_the_deadline_passes() {
        let later = Instant::now() + Duration::from_hours(1);
        let deadline = LeaseDeadline::until(Some(later));
        assert_eq!(deadline.guard(async { 1 }).now_or_never(), Some(1));
        assert!(deadline.extend(Instant::now()));
        assert!(!deadline.extend(later));
        assert_eq!(deadline.guard(async { 1 }).now_or_never(), None);
    }
}
