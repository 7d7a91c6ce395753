//! Where a group's instances cost a call of their own, this decides which groups are worth that call.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use futures::StreamExt;
use plimsoll_model::{CloudError, CloudErrorKind, Instance, InstanceState, Name};
use tokio::time::{Instant, timeout_at};

use crate::{lock, uncertain};

/// Four calls a second are within the strictest limit on listing: Azure's 300 a minute for virtual machines.
const CALL: Duration = Duration::from_millis(250);
const BURST: u32 = 200;
const AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_secs(20);
/// This is just under the time between listings, so that in a small cluster each listing renews every group.
const LIFETIME: Duration = Duration::from_secs(50);

/// What the cloud's list of groups says about one of them.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// How many instances it should list, parked ones too.
    pub target: u32,
    /// The cloud is making, changing or deleting instances.
    pub busy: bool,
    /// Anything else whose change means that the instances have changed.
    pub version: String,
}

/// The instances of each group as last read. They are never given out for a group that has changed since.
#[derive(Default)]
pub struct Members {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    readings: BTreeMap<Name, Reading>,
    /// The time at which the full burst of calls is available again.
    paid: Option<Instant>,
}

struct Reading {
    summary: Summary,
    instances: Vec<Instance>,
    at: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Changed,
    Unread,
    Unsettled,
    Old,
}

impl Members {
    /// The instances of every one of `groups`. Those that are not named are forgotten.
    pub async fn list<F>(
        &self,
        groups: &BTreeMap<Name, Summary>,
        read: impl Fn(Name) -> F,
    ) -> BTreeMap<Name, Result<Vec<Instance>, CloudError>>
    where
        F: Future<Output = Result<Vec<Instance>, CloudError>>,
    {
        let deadline = Instant::now() + PATIENCE;
        let due = self.lock().due(groups);
        let reads = futures::stream::iter(due).map(|(need, name)| {
            let read = &read;
            async move {
                let may_read = Instant::now() < deadline && self.lock().pay(need);
                if !may_read {
                    return None;
                }
                let late = || uncertain("its instances were not listed in time");
                let result = timeout_at(deadline, read(name.clone())).await.unwrap_or_else(|_| Err(late()));
                self.lock().store(&name, groups.get(&name)?, &result);
                Some((name, result))
            }
        });
        let fresh: Vec<_> = reads.buffer_unordered(AT_ONCE).collect().await;
        let mut fresh: BTreeMap<_, _> = fresh.into_iter().flatten().collect();

        let state = self.lock();
        let remembered = |name: &Name, summary: &Summary| match state.readings.get(name) {
            Some(reading) if reading.summary.is_like(summary) => Ok(reading.instances.clone()),
            None if summary.is_empty() => Ok(Vec::new()),
            _ => Err(CloudError::new(
                CloudErrorKind::Throttled(None),
                "its instances are yet to be listed, to stay within the cloud's rate limit",
            )),
        };
        let mut instances = |name, summary| fresh.remove(name).unwrap_or_else(|| remembered(name, summary));
        groups.iter().map(|(name, summary)| (name.clone(), instances(name, summary))).collect()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Summary {
    fn is_empty(&self) -> bool {
        self.target == 0 && !self.busy
    }

    fn is_like(&self, other: &Self) -> bool {
        (self.target, self.busy, &self.version) == (other.target, other.busy, &other.version)
    }
}

impl State {
    /// Returns the groups to read, the most urgent first and then those unread for longest.
    fn due(&mut self, groups: &BTreeMap<Name, Summary>) -> Vec<(Need, Name)> {
        self.readings.retain(|name, _| groups.contains_key(name));
        let need = |(name, summary): (&Name, &Summary)| {
            let reading = self.readings.get(name);
            let need = match reading {
                None if summary.is_empty() => return None,
                None => Need::Unread,
                Some(reading) if !reading.summary.is_like(summary) => Need::Changed,
                Some(reading) if !reading.is_settled() => Need::Unsettled,
                Some(reading) if reading.at.elapsed() >= LIFETIME => Need::Old,
                Some(_) => return None,
            };
            Some((need, reading.map(|reading| reading.at), name.clone()))
        };
        let mut due: Vec<_> = groups.iter().filter_map(need).collect();
        due.sort();
        due.into_iter().map(|(need, _, name)| (need, name)).collect()
    }

    /// Charges one call if the rate allows. A less urgent read leaves part of the burst for the next listing's urgent
    /// ones.
    fn pay(&mut self, need: Need) -> bool {
        let spared = match need {
            Need::Changed => 0,
            Need::Unread | Need::Unsettled => 20,
            Need::Old => 50,
        };
        let now = Instant::now();
        let paid = self.paid.map_or(now, |paid| paid.max(now)) + CALL;
        let is_affordable = paid <= now + CALL * (BURST - spared);
        if is_affordable {
            self.paid = Some(paid);
        }
        is_affordable
    }

    fn store(&mut self, name: &Name, summary: &Summary, result: &Result<Vec<Instance>, CloudError>) {
        let at = Instant::now();
        match result {
            Ok(instances) if !(instances.is_empty() && summary.is_empty()) => {
                let reading = Reading { summary: summary.clone(), instances: instances.clone(), at };
                self.readings.insert(name.clone(), reading);
            }
            _ => drop(self.readings.remove(name)),
        }
        if let Err(CloudError { kind: CloudErrorKind::Throttled(wait), .. }) = result {
            let wait = wait.unwrap_or_default().min(Duration::from_mins(30));
            self.paid = self.paid.max(Some(at + wait + CALL * BURST));
        }
    }
}

impl Reading {
    fn is_settled(&self) -> bool {
        !self.summary.busy
            && self.instances.len() == self.summary.target as usize
            && self.instances.iter().all(|it| matches!(it.state, InstanceState::Running | InstanceState::Parked))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use plimsoll_model::InstanceId;

    use super::*;

    fn groups(count: usize, target: u32) -> BTreeMap<Name, Summary> {
        (0..count).map(|number| (format!("g{number}").into(), Summary { target, ..Default::default() })).collect()
    }

    /// Gives the groups that were read, and how many were reported whole.
    async fn list(members: &Members, groups: &BTreeMap<Name, Summary>, fail: Option<CloudError>) -> (Vec<Name>, usize) {
        let read = RefCell::new(Vec::new());
        let instance = Instance { id: InstanceId::new("x"), state: InstanceState::Running, created: None };
        let listed = members.list(groups, |name| {
            let instances = vec![instance.clone(); groups[&name].target as usize];
            read.borrow_mut().push(name);
            std::future::ready(fail.clone().map_or(Ok(instances), Err))
        });
        let whole = listed.await.values().filter(|instances| instances.is_ok()).count();
        (read.take(), whole)
    }

    #[tokio::test]
    async fn only_a_group_that_may_have_changed_is_read() {
        let members = Members::default();
        assert_eq!(list(&members, &groups(3, 0), None).await, (vec![], 3));
        let mut groups = groups(3, 2);
        assert_eq!(list(&members, &groups, None).await.0.len(), 3);
        assert_eq!(list(&members, &groups, None).await, (vec![], 3));
        groups.insert("g1".into(), Summary { target: 2, busy: true, ..Default::default() });
        for _ in 0..2 {
            assert_eq!(list(&members, &groups, None).await, (vec!["g1".into()], 3));
        }
    }

    #[tokio::test]
    async fn a_change_goes_before_the_backlog() {
        let (members, mut groups) = (Members::default(), groups(1000, 1));
        let (read, whole) = list(&members, &groups, None).await;
        assert!((180..1000).contains(&read.len()) && whole == read.len(), "{} reads, {whole} whole", read.len());
        groups.insert(read[7].clone(), Summary { target: 2, ..Default::default() });
        assert_eq!(list(&members, &groups, None).await.0[0], read[7]);
    }

    #[tokio::test]
    async fn retry_after_stops_every_read_and_nothing_stale_is_given_meanwhile() {
        let members = Members::default();
        list(&members, &groups(3, 1), None).await;
        let throttled = CloudError::new(CloudErrorKind::Throttled(Some(Duration::from_mins(20))), "slow down");
        assert_eq!(list(&members, &groups(3, 2), Some(throttled)).await, (vec!["g0".into()], 0));
        assert_eq!(list(&members, &groups(3, 2), None).await, (vec![], 0));
    }
}
