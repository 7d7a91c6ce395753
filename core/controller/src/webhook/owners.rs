//! Reads a new pod's owners from the API server, since the watches may not show them yet.

use std::time::Duration;

use plimsoll_model::{Cluster, Kind, ObjectKey, Owner, Pod, Shared};
use plimsoll_objects::translate;

use crate::api::{Api, Failure, ObjectRef, within};

/// Pinning may take two more of the three seconds for which the API server waits.
const JOB_DEADLINE: Duration = Duration::from_millis(500);

/// Returns the controller of the pod's Job, unless it has none or cannot be read in time.
pub async fn of_job(api: &Api, pod: &Pod) -> Option<Shared<Owner>> {
    let (key, mut cluster) = (pod.key.sibling(&pod.owner.as_ref()?.name), Cluster::default());
    within(JOB_DEADLINE, add(api, Kind::Job, &key, &mut cluster)).await.ok()?;
    cluster.controller_of(pod)?.owner.clone()
}

/// Puts the object into `cluster`, if it exists.
pub async fn add(api: &Api, kind: Kind, key: &ObjectKey, cluster: &mut Cluster) -> Result<(), Failure> {
    // Names come from the request, and go into a URL.
    let is_plain = |text: &str| text.bytes().all(|own| own.is_ascii_alphanumeric() || b"-.".contains(&own));
    if [&key.namespace, &key.name].into_iter().all(|name| is_plain(name) && !name.starts_with('.'))
        && let Some(object) = api.find(&ObjectRef::of(kind, key)).await?
    {
        cluster.put(translate(kind, &object.to_string()).object);
    }
    Ok(())
}
