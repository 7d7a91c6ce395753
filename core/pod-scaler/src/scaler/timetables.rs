//! The pods of CronJobs and of KEDA's cron triggers, predicted early enough for their nodes to be Ready.
//!
//! Nothing is remembered between syncs, since the schedule and the pods that exist say all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::autoscaling::{Concurrency, CronJob, CronTrigger, Id, ScaledObject, Target, Timetable};
use plimsoll_model::{Cluster, Name, Pod, Time};
use rustc_hash::FxHashMap;

use super::Decisions;
use super::context::SyncContext;
use crate::horizontal::PATIENCE;
use crate::ownership::{owners_of, owns};
use crate::predict::{MOST_PREDICTED, copies, next_replica};
use crate::view::{LONGEST_LEAD, count_live};

/// The CronJob controller makes a Job, and the Job controller its pods, within this long of the time.
const CREATION_TIME: Duration = Duration::from_secs(30);

pub(super) fn predict<'a>(
    timetables: impl Iterator<Item = (&'a Id, &'a Timetable)>,
    context: &SyncContext,
    decisions: &mut Decisions,
) {
    // What an autoscaler of the same target has predicted is not predicted again.
    let mut planned = BTreeMap::<_, u32>::new();
    for verdict in &decisions.verdicts {
        let most = planned.entry(verdict.target.identity()).or_default();
        *most = verdict.expected.max(*most);
    }
    let mut pods = PodsByOwner::default();
    for (id, timetable) in timetables {
        let missing = match timetable {
            Timetable::CronJob(own) => next_run(own, &mut pods, context),
            Timetable::ScaledObject(own) => {
                next_window(own, planned.entry(own.target.identity()).or_default(), &mut pods, context)
            }
        };
        let Some(Missing { replica, existing, count }) = missing.filter(|own| own.count > 0) else { continue };
        let mut replica = decisions.sizers.apply(replica);
        // A real pod takes a predicted one's place by its labels, and the run that comes may be a later one.
        replica.labels = replica.labels.filtered(|key, _| !CronJob::NAME_LABELS.contains(&key.as_str()));
        let (mut quota_room, cluster) = (context.quota_room(&id.key.namespace), context.view.cluster);
        if quota_room.refusal(&replica, cluster).is_none() {
            let count = quota_room.take(&replica, count.min(MOST_PREDICTED), cluster);
            decisions.predicted.extend(copies(&id.predicts(replica), existing, count));
        }
    }
}

struct Missing {
    replica: Pod,
    existing: u32,
    count: u32,
}

/// The live pods under each owner's name. A namespace is read once, when it is first asked for, since hundreds of its
/// CronJobs may be due in the same minute.
#[derive(Default)]
struct PodsByOwner<'a>(BTreeMap<Name, FxHashMap<Name, Vec<&'a Pod>>>);

impl<'a> PodsByOwner<'a> {
    fn of(&mut self, target: &Target, cluster: &'a Cluster) -> Vec<&'a Pod> {
        let by_name = self.0.entry(target.key.namespace.clone()).or_insert_with(|| {
            let mut by_name = FxHashMap::<_, Vec<_>>::default();
            for pod in cluster.pods.in_namespace(&target.key.namespace).filter(|pod| pod.is_active()) {
                let names = BTreeSet::from_iter(owners_of(pod, cluster).map(|owner| owner.name));
                names.into_iter().for_each(|name| by_name.entry(name).or_default().push(pod));
            }
            by_name
        });
        by_name.get(&target.key.name).into_iter().flatten().copied().filter(|pod| owns(target, pod, cluster)).collect()
    }
}

fn next_run<'a>(cron_job: &CronJob, pods: &mut PodsByOwner<'a>, context: &SyncContext<'a>) -> Option<Missing> {
    // Between runs there are no pods to tell the group by.
    let (view, lead) = (context.view, context.view.lead_time(&[]));
    let due = cron_job.schedule.as_ref()?.times(view.now - CREATION_TIME, view.now + lead).last()?;
    let target = Target { group: "batch".into(), kind: "CronJob".into(), key: cron_job.job.key.clone() };
    // The room of an earlier run serves the next, unless both may run at once and the earlier is a long one.
    let leaves_room = |pod: &&Pod| match cron_job.run_time {
        _ if cron_job.concurrency != Concurrency::Allow || pod.created >= due => true,
        Some(run_time) => pod.created + run_time < due,
        None => view.now.since(pod.created) < lead,
    };
    let existing = count_live(&Vec::from_iter(pods.of(&target, view.cluster).into_iter().filter(leaves_room)));
    // The name keeps a Deployment's predicted pods apart from these.
    let replica = view.cluster.replica_of(&cron_job.job_at(due), format!("{}-run", target.key.name));
    Some(Missing { replica, existing, count: cron_job.job.replicas.saturating_sub(existing) })
}

/// `planned` is the count that nodes are planned for already, and is raised.
fn next_window<'a>(
    scaled: &ScaledObject,
    planned: &mut u32,
    pods: &mut PodsByOwner<'a>,
    context: &SyncContext<'a>,
) -> Option<Missing> {
    let now = context.view.now;
    let wanted = |lead: Duration| {
        let opening = scaled.triggers.iter().filter(|own| opens(own, now, lead));
        opening.map(|own| own.replicas.min(scaled.max)).max()
    };
    // Most of the day no window is near, and the pods need not be looked for.
    wanted(LONGEST_LEAD)?;
    let pods = pods.of(&scaled.target, context.view.cluster);
    let (wanted, existing) = (wanted(context.view.lead_time(&pods))?, count_live(&pods).max(*planned));
    *planned = wanted.max(existing);
    let replica = next_replica(&scaled.target, &pods, context.view.cluster)?;
    Some(Missing { replica, existing, count: wanted.saturating_sub(existing) })
}

/// Whether the window opens within `lead`, or opened so lately that KEDA and its HPA may still be raising the count.
fn opens(trigger: &CronTrigger, now: Time, lead: Duration) -> bool {
    trigger.start.times(now - PATIENCE, now + lead).any(|start| trigger.end.times(start, now).next().is_none())
}
