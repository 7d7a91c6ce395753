//! Leader election by Lease, in the protocol of client-go, so that it also excludes Cluster Autoscaler.
//!
//! No two machines' clocks are compared. A standby takes over when it has seen no change for the lease's
//! duration, and a leader stops at the shorter renew deadline after it sent its last successful renewal.

mod deadline;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination;
use plimsoll_engine::ApiErrorKind;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

pub use self::deadline::LeaseDeadline;
use crate::api::{Api, Collection, Failure, ObjectRef, within};
use crate::{Election, Error};

pub struct Lease {
    api: Api,
    election: Election,
    collection: Collection,
    identity: String,
}

/// Another holder's record, and since when it has been seen unchanged.
type LastSeen = Option<(Value, Instant)>;

impl Lease {
    pub fn new(api: &Api, election: &Election, own_namespace: &str) -> Result<Self, Error> {
        let times = [Duration::ZERO, election.retry_period, election.renew_deadline, election.lease_duration];
        if !times.is_sorted_by(|shorter, longer| shorter < longer) {
            return Err(Error::ElectionTimes);
        }
        let namespace = election.namespace.as_deref().unwrap_or(own_namespace);
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Ok(Self {
            api: api.clone(),
            election: election.clone(),
            collection: Collection::typed::<coordination::v1::Lease>(Some(namespace)),
            identity: format!("{host}_{:08x}", fastrand::u32(..)),
        })
    }

    /// Waits until the lease is won, and returns the deadline for renewing it.
    pub async fn win(&self) -> Result<Instant, Error> {
        let (mut last_seen, mut last_message) = (None, None);
        loop {
            let end = Instant::now() + self.election.renew_deadline;
            let message = match self.claim(&mut last_seen).await {
                Ok(None) => return Ok(end),
                Ok(Some(holder)) => format!("Standing by: {holder} holds Lease {}", self.election.name),
                Err(failure) if failure.is_refusal() && last_message.is_none() => {
                    return Err(Error::Lease(failure.message));
                }
                Err(failure) => format!("Standing by: cannot take Lease {}: {failure}", self.election.name),
            };
            if last_message.as_ref() != Some(&message) {
                info!("{}", last_message.insert(message));
            }
            sleep(self.election.retry_period).await;
        }
    }

    /// Renews the lease and puts off the deadline, which is now `end`, for as long as that works.
    pub async fn keep(&self, deadline: &LeaseDeadline, mut end: Instant) {
        let mut cause = "the process was held up".to_owned();
        loop {
            let renewal = async {
                sleep(self.election.retry_period).await;
                (Instant::now() + self.election.renew_deadline, self.claim(&mut None).await)
            };
            let (new_end, result) = tokio::select! {
                biased;
                () = sleep_until(end) => break,
                renewed = renewal => renewed,
            };
            match result {
                Ok(None) if deadline.extend(new_end) => end = new_end,
                Ok(None) => break,
                Ok(Some(holder)) => {
                    cause = format!("{holder} holds it");
                    break;
                }
                Err(failure) => cause = failure.message,
            }
        }
        deadline.extend(Instant::now());
        warn!("Stopped leading, because Lease {} could not be renewed: {cause}", self.election.name);
    }

    /// Lets a standby take over at once.
    pub async fn release(&self) {
        let object = self.object();
        let vacate = self.api.update(&object, |lease| {
            if lease["spec"]["holderIdentity"] == self.identity {
                lease["spec"]["holderIdentity"] = json!("");
            }
            Ok(())
        });
        within(self.election.retry_period, vacate).await.ok();
    }

    /// Takes or renews the lease, or names who holds it. A hung attempt leaves time for another.
    async fn claim(&self, last_seen: &mut LastSeen) -> Result<Option<String>, Failure> {
        within(self.election.renew_deadline / 2, async {
            let Some(mut lease) = self.api.find(&self.object()).await? else {
                let lease = json!({"metadata": {"name": self.election.name}, "spec": self.claimed(&Value::Null)});
                return self.api.create(&self.collection, &lease).await.map(|_| None);
            };
            let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
            if !holder.is_empty() && holder != self.identity && !has_lapsed(&lease["spec"], last_seen) {
                return Ok(Some(holder.to_owned()));
            }
            lease["spec"] = self.claimed(&lease["spec"]);
            self.api.replace(&self.object(), &lease).await.map(|_| None)
        })
        .await
        .map_err(|failure| match failure.kind() {
            ApiErrorKind::Conflict => Failure::new(409, "another process wrote it first"),
            _ => failure,
        })
    }

    fn claimed(&self, before: &Value) -> Value {
        let now = json!(format!("{:.6}", Timestamp::now()));
        let is_renewal = before["holderIdentity"] == self.identity;
        let transitions = before["leaseTransitions"].as_u64().map_or(0, |n| n.saturating_add((!is_renewal).into()));
        json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.election.lease_duration.as_secs_f64().ceil() as i32,
            "acquireTime": if is_renewal { &before["acquireTime"] } else { &now },
            "renewTime": now,
            "leaseTransitions": transitions,
        })
    }

    fn object(&self) -> ObjectRef {
        self.collection.object(&self.election.name)
    }
}

fn has_lapsed(record: &Value, last_seen: &mut LastSeen) -> bool {
    last_seen.take_if(|(seen, _)| seen != record);
    let (_, since) = last_seen.get_or_insert_with(|| (record.clone(), Instant::now()));
    since.elapsed() >= Duration::from_secs(record["leaseDurationSeconds"].as_u64().unwrap_or_default())
}
