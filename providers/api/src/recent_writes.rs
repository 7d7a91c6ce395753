//! Clouds' reads lag their writes. This remembers the writes for a while, and corrects the reads. Nothing above the
//! providers does so a second time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use plimsoll_model::{CloudError, CloudErrorKind, CloudGroup, InstanceId, InstanceState, Name};

use crate::sizes::{count, expect_target, staying};
use crate::{conflict, lock, rejected};

/// An accepted deletion is believed for longer than other writes, since a machine that seemed to be back would be
/// given pods.
const EXTRA_LAGS_OF_A_DELETION: u32 = 3;

/// A provider calls [`Self::correct`] on every group that it lists. Before a write it reads the group afresh and
/// passes it, uncorrected, to [`Self::check_resize`] or [`Self::deletable`], and afterwards it records the result.
pub struct RecentWrites {
    lag: Duration,
    groups: Mutex<BTreeMap<Name, Recent>>,
}

/// Each entry has the time at which reads are sure to have caught up with it.
#[derive(Default)]
struct Recent {
    target: u32,
    superseded: BTreeMap<u32, Instant>,
    deleted: BTreeMap<InstanceId, Instant>,
    maybe_targets: BTreeMap<u32, Instant>,
    maybe_deleted: BTreeMap<InstanceId, Instant>,
    /// No fact expires while the cloud is still working on a write.
    under_way: usize,
    /// How many machines were staying at the last read that listed any, less those deleted since.
    machines: u32,
    /// When reads began to list none of them.
    empty_since: Option<Instant>,
}

/// A write that the cloud has accepted and not finished. Reads are taken to trail it from when this is dropped.
pub struct UnderWay {
    writes: Arc<RecentWrites>,
    name: Name,
    /// The instances that it deletes.
    deletes: Vec<InstanceId>,
}

impl Default for RecentWrites {
    fn default() -> Self {
        Self::new(Duration::from_secs(30))
    }
}

impl RecentWrites {
    /// `lag` is the longest that a read may trail a write. For that long, an outside change back to a size that
    /// the group has just had looks like a late read.
    pub fn new(lag: Duration) -> Self {
        Self { lag, groups: Mutex::default() }
    }

    /// Makes a group as read show every recorded write.
    pub fn correct(&self, name: &Name, group: &mut CloudGroup) {
        let mut groups = self.lock();
        let (recent, now) = (groups.entry(name.clone()).or_default(), Instant::now());
        if recent.under_way == 0 {
            recent.superseded.retain(|_, until| *until > now);
            recent.deleted.retain(|_, until| *until > now);
        }
        recent.maybe_targets.retain(|_, until| *until > now);
        recent.maybe_deleted.retain(|_, until| *until > now);
        if recent.superseded.contains_key(&group.target) {
            group.target = recent.target;
        } else if group.target != recent.target && !recent.superseded.is_empty() {
            // Someone else has written since. Theirs is the size that older reads stand for now.
            recent.superseded.insert(recent.target, now + self.lag);
            recent.target = group.target;
        }
        for instance in group.instances.iter_mut().filter(|instance| recent.deleted.contains_key(&instance.id)) {
            instance.state = InstanceState::Deleting;
        }
        if !group.instances.is_empty() || now >= *recent.empty_since.get_or_insert(now) + self.lag {
            (recent.machines, recent.empty_since) = (staying(group), None);
        }
    }

    /// Corrects `group`, and refuses unless its target is `from`. It also refuses if `to` is below a size that the
    /// group may really have, since the cloud would then pick machines to remove. Clouds have been known to give a
    /// full group's size as zero for a moment, so the machines are counted too, and an empty list is not believed
    /// at once.
    pub fn check_resize(&self, name: &Name, group: &mut CloudGroup, from: u32, to: u32) -> Result<(), CloudError> {
        let read = group.target;
        self.correct(name, group);
        expect_target(name, group.target, from)?;
        if let Some(why) = group.no_growth.as_ref().filter(|_| to > from) {
            return Err(rejected(format!("{name} is not grown: {why}")));
        }
        let groups = self.lock();
        let Some(recent) = groups.get(name) else { return Ok(()) };
        let largest = recent.maybe_targets.keys().copied().fold(read, u32::max);
        if largest > from.max(to) {
            return Err(conflict(format!("{name} may still have the target {largest}, so {to} is not written yet")));
        }
        // A withdrawal stops at the machines that it sees, so only unseen ones are at risk from it.
        if to < recent.machines && (to > from || group.instances.is_empty()) {
            let machines = recent.machines;
            return Err(conflict(format!("{name} has {machines} machines, so the size {to} is not written")));
        }
        Ok(())
    }

    /// A cloud that takes a difference and not a size calls this after [`Self::check_resize`]. It refuses while an
    /// earlier resize may yet take effect, since the two would add up.
    pub fn check_relative_resize(&self, name: &Name, from: u32) -> Result<(), CloudError> {
        match self.lock().get(name).and_then(|recent| recent.maybe_targets.keys().find(|target| **target != from)) {
            Some(target) => {
                Err(conflict(format!("an earlier request to resize {name} to {target} may yet take effect")))
            }
            None => Ok(()),
        }
    }

    /// Records a write of the target, accepted or in doubt.
    pub fn resized(&self, name: &Name, from: u32, to: u32, result: &Result<(), CloudError>) {
        let until = Instant::now() + self.lag;
        let mut groups = self.lock();
        let recent = groups.entry(name.clone()).or_default();
        match result {
            Ok(()) => recent.move_target(from, to, until),
            Err(error) if error.kind == CloudErrorKind::Uncertain => drop(recent.maybe_targets.insert(to, until)),
            Err(_) => {}
        }
    }

    /// Corrects `group`, and gives those of `wanted` that are in it and not yet going or parked, each once.
    /// It refuses while an earlier deletion of one of them is in doubt, lest the target fall twice.
    pub fn deletable(
        &self,
        name: &Name,
        group: &mut CloudGroup,
        wanted: &[InstanceId],
    ) -> Result<Vec<InstanceId>, CloudError> {
        self.correct(name, group);
        let wanted: BTreeSet<_> = wanted.iter().collect();
        let staying = group.instances.iter().filter(|instance| instance.state.is_counted());
        let found: Vec<_> = staying.map(|instance| &instance.id).filter(|id| wanted.contains(id)).cloned().collect();
        if let Some(why) = group.no_removal.as_ref().filter(|_| !found.is_empty()) {
            return Err(rejected(format!("{name} loses no machine: {why}")));
        }
        if let Some(id) = found.iter().find(|id| group.protected.contains(id)) {
            return Err(rejected(format!("the owner of {} has protected it from scale-in", id.short())));
        }
        let groups = self.lock();
        match groups.get(name).and_then(|recent| found.iter().find(|id| recent.maybe_deleted.contains_key(id))) {
            Some(id) => Err(conflict(format!("an earlier request to delete {} may yet take effect", id.short()))),
            None => Ok(found),
        }
    }

    /// Records a deletion, accepted or in doubt, from a group whose corrected target was `from`.
    pub fn deleted(&self, name: &Name, from: u32, instances: &[InstanceId], result: &Result<(), CloudError>) {
        let until = Instant::now() + self.lag;
        let entries = instances.iter().map(|id| (id.clone(), until));
        let mut groups = self.lock();
        let recent = groups.entry(name.clone()).or_default();
        match result {
            Ok(()) => {
                recent.deleted.extend(entries.map(|(id, until)| (id, until + self.lag * EXTRA_LAGS_OF_A_DELETION)));
                recent.machines = recent.machines.saturating_sub(count(instances.len()));
                // The target may fall by one machine at a time.
                for target in (1..=from).rev().take(instances.len()) {
                    recent.move_target(target, target - 1, until);
                }
            }
            Err(error) if error.kind == CloudErrorKind::Uncertain => recent.maybe_deleted.extend(entries),
            Err(_) => {}
        }
    }

    /// Keeps the recorded writes from expiring, for a cloud whose reads may show a write only when it has been carried
    /// out, which can take minutes.
    pub fn under_way(self: &Arc<Self>, name: &Name, deletes: Vec<InstanceId>) -> UnderWay {
        self.lock().entry(name.clone()).or_default().under_way += 1;
        UnderWay { writes: self.clone(), name: name.clone(), deletes }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Name, Recent>> {
        lock(&self.groups)
    }
}

impl UnderWay {
    /// The write failed, so the size that is read is the truth, and so is the state of its own instances.
    pub fn failed(self) {
        if let Some(recent) = self.writes.lock().get_mut(&self.name) {
            recent.superseded.clear();
            recent.deleted.retain(|instance, _| !self.deletes.contains(instance));
        }
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        let until = Instant::now() + self.writes.lag;
        if let Some(recent) = self.writes.lock().get_mut(&self.name) {
            recent.under_way = recent.under_way.saturating_sub(1);
            recent.superseded.values_mut().chain(recent.deleted.values_mut()).for_each(|own| *own = until.max(*own));
        }
    }
}

impl Recent {
    fn move_target(&mut self, from: u32, to: u32, until: Instant) {
        self.superseded.insert(from, until);
        self.superseded.remove(&to);
        self.maybe_targets.clear();
        self.target = to;
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_model::Instance;

    use super::*;

    fn read(target: u32) -> CloudGroup {
        let instance = Instance { id: InstanceId::new("x/1"), state: InstanceState::Running, created: None };
        CloudGroup { target, instances: vec![instance], ..Default::default() }
    }

    fn shown(writes: &RecentWrites, target: u32) -> CloudGroup {
        let mut group = read(target);
        writes.correct(&"a".into(), &mut group);
        group
    }

    fn in_doubt() -> Result<(), CloudError> {
        Err(CloudError::new(CloudErrorKind::Uncertain, "timed out"))
    }

    #[test]
    fn late_reads_show_the_writes_and_an_outside_change_shows_through() {
        let (writes, name) = (RecentWrites::new(Duration::from_hours(1)), "a".into());
        writes.resized(&name, 1, 4, &Ok(()));
        writes.deleted(&name, 4, &[InstanceId::new("x/1")], &Ok(()));
        assert_eq!([1, 4, 3, 1, 9, 3].map(|target| shown(&writes, target).target), [3, 3, 3, 3, 9, 9]);
        assert_eq!(shown(&writes, 4).instances[0].state, InstanceState::Deleting);
    }

    #[test]
    fn writes_are_forgotten_after_the_lag() {
        let writes = RecentWrites::new(Duration::ZERO);
        writes.deleted(&"a".into(), 4, &[InstanceId::new("x/1")], &Ok(()));
        assert_eq!(shown(&writes, 4), read(4));
    }

    #[test]
    fn growth_never_writes_below_a_size_that_the_group_may_have() {
        let (writes, name) = (RecentWrites::new(Duration::from_hours(1)), "a".into());
        writes.resized(&name, 1, 8, &in_doubt());
        assert_eq!(writes.check_resize(&name, &mut read(1), 1, 3).unwrap_err().kind, CloudErrorKind::Conflict);
        assert_eq!(writes.check_resize(&name, &mut read(1), 1, 8), Ok(()));
        writes.resized(&name, 8, 2, &Ok(()));
        assert_eq!(writes.check_resize(&name, &mut read(8), 2, 3).unwrap_err().kind, CloudErrorKind::Conflict);
        assert_eq!(writes.check_resize(&name, &mut read(2), 2, 3), Ok(()));
    }

    #[test]
    fn an_empty_list_of_machines_is_believed_after_the_lag() {
        for (lag, is_believed) in [(Duration::from_hours(1), false), (Duration::ZERO, true)] {
            let writes = RecentWrites::new(lag);
            shown(&writes, 1);
            let mut empty = CloudGroup { target: 1, ..Default::default() };
            assert_eq!(writes.check_resize(&"a".into(), &mut empty, 1, 0).is_ok(), is_believed);
        }
    }

    #[test]
    fn a_difference_in_doubt_is_not_sent_again_until_it_shows() {
        let (writes, name) = (RecentWrites::new(Duration::from_hours(1)), "a".into());
        writes.resized(&name, 1, 8, &in_doubt());
        assert_eq!(writes.check_relative_resize(&name, 1).unwrap_err().kind, CloudErrorKind::Conflict);
        assert_eq!(writes.check_relative_resize(&name, 8), Ok(()));
    }

    #[test]
    fn a_deletion_in_doubt_is_not_repeated() {
        let (writes, name, ids) = (RecentWrites::new(Duration::from_hours(1)), "a".into(), [InstanceId::new("x/1")]);
        assert_eq!(writes.deletable(&name, &mut read(1), &ids).unwrap(), ids);
        writes.deleted(&name, 1, &ids, &in_doubt());
        assert_eq!(writes.deletable(&name, &mut read(1), &ids).unwrap_err().kind, CloudErrorKind::Conflict);
    }

    #[test]
    fn a_failed_write_does_not_undo_another_deletion() {
        let (writes, name) = (Arc::new(RecentWrites::default()), Name::from("group"));
        let [first, second] = ["first", "second"].map(InstanceId::new);
        writes.deleted(&name, 2, std::slice::from_ref(&first), &Ok(()));
        let write = writes.under_way(&name, vec![first.clone()]);
        writes.deleted(&name, 1, std::slice::from_ref(&second), &Ok(()));
        write.failed();

        let running = |id| plimsoll_model::Instance { id, state: InstanceState::Running, created: None };
        let mut group =
            CloudGroup { target: 2, instances: [first, second].map(running).into(), ..CloudGroup::default() };
        writes.correct(&name, &mut group);
        let states: Vec<_> = group.instances.into_iter().map(|instance| instance.state).collect();
        assert_eq!(states, [InstanceState::Running, InstanceState::Deleting]);
    }
}
