//! Waiting on conditions.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// Generous, because a test must also pass on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(180);
const PAUSE: Duration = Duration::from_millis(250);

/// Polls until `probe` gives a value.
pub async fn wait_for<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    wait_up_to(PATIENCE, what, probe).await
}

/// The same for something that is meant to take minutes.
pub async fn wait_up_to<T>(patience: Duration, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + patience;
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up after {patience:?} waiting for: {what}");
        sleep(PAUSE).await;
    }
}

/// Polls until `condition` holds.
pub async fn wait_until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    wait_for(what, async || condition().await.then_some(())).await;
}

/// Fails if `condition` is ever false within the period.
pub async fn holds_for(period: Duration, what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let end = Instant::now() + period;
    while Instant::now() < end {
        assert!(condition().await, "no longer true: {what}");
        sleep(PAUSE).await;
    }
}
