use super::*;
use crate::{Container, Object, Phase, PodTemplate, Shared};

fn cpu(amount: i64) -> Stated {
    Stated::from_iter((amount > 0).then(|| (keys::CPU.into(), amount)))
}

fn key(name: &str) -> ObjectKey {
    ObjectKey::new("default", name)
}

/// Each container has its kind, its CPU request and its limit, where zero is none.
fn pod(cluster: &Cluster, containers: &[(ContainerKind, i64, i64)]) -> Pod {
    let container = |&(kind, request, limit)| Container {
        kind,
        requests: cpu(request),
        limits: cpu(limit),
        ..Container::default()
    };
    let resources = PodResources { containers: containers.iter().map(container).collect(), ..PodResources::default() };
    cluster.admit(key("pod"), &PodTemplate { resources: Shared::new(resources), ..PodTemplate::default() })
}

fn admitted(objects: &[Object], containers: &[(ContainerKind, i64, i64)]) -> u32 {
    let mut cluster = Cluster::default();
    for object in objects {
        cluster.put(object.clone());
    }
    QuotaRoom::of(&cluster, &"default".into()).take(&pod(&cluster, containers), 9, &cluster)
}

fn quota(name: &str, hard: i64) -> Object {
    Object::Quota(Quota { key: key("quota"), hard: [(name.into(), hard)].into(), ..Quota::default() })
}

#[test]
fn a_quota_refuses_pods_that_do_not_state_what_it_counts() {
    use ContainerKind::*;
    let limits = [quota("limits.cpu", 4000)];
    assert_eq!(admitted(&limits, &[(Main, 100, 0)]), 0);
    assert_eq!(admitted(&limits, &[(Init, 100, 0), (Main, 100, 1000)]), 0);
    assert_eq!(admitted(&limits, &[(Main, 100, 1000)]), 4);
    assert_eq!(admitted(&limits, &[(Init, 100, 2000), (Main, 100, 1000)]), 2);
    assert_eq!(admitted(&[quota("memory", 1 << 40)], &[(Main, 100, 0)]), 0);
    assert_eq!(admitted(&[quota("requests.ephemeral-storage", 1)], &[(Main, 100, 0)]), 9);
    let defaults = Object::LimitRange(LimitRange { key: key("range"), default_limits: cpu(500), ..Default::default() });
    assert_eq!(admitted(&[quota("limits.cpu", 4000), defaults], &[(Main, 100, 0)]), 8);
}

#[test]
fn a_finished_pod_counts_only_as_an_object() {
    let finished = Object::Pod(Pod { key: key("done"), phase: Phase::Succeeded, ..Pod::default() });
    let room = ["pods", "count/pods"].map(|name| admitted(&[quota(name, 3), finished.clone()], &[]));
    assert_eq!(room, [3, 2]);
}

#[test]
fn a_limit_range_refuses_pods_outside_its_bounds() {
    let any = || LimitRange { key: key("range"), ..LimitRange::default() };
    // With a request and a limit that it lets in, and ones that it refuses.
    let cases = [
        (LimitRange { container_min: cpu(200), ..any() }, (200, 0), (100, 0)),
        (LimitRange { container_max: cpu(500), ..any() }, (100, 500), (100, 600)),
        (LimitRange { default_limits: cpu(500), ..any() }, (500, 0), (600, 0)),
        (LimitRange { container_max_ratio: cpu(2000), ..any() }, (100, 200), (100, 300)),
        (LimitRange { container_max_ratio: cpu(2000), ..any() }, (100, 200), (100, 0)),
        (LimitRange { pod_min: cpu(400), ..any() }, (200, 0), (100, 0)),
        (LimitRange { pod_max: cpu(1000), ..any() }, (100, 500), (100, 600)),
        (LimitRange { pod_max: cpu(1000), ..any() }, (100, 500), (100, 0)),
    ];
    for (range, good, bad) in cases {
        let counts = [good, bad].map(|(request, limit)| {
            admitted(&[Object::LimitRange(range.clone())], &[(ContainerKind::Main, request, limit); 2])
        });
        assert_eq!(counts, [9, 0], "{range:?}");
    }
}
