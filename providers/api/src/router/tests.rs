use async_trait::async_trait;
use plimsoll_model::{CloudErrorKind, InstanceId, OpenListing, OpenSpec, Order};
use tokio::time::sleep;

use super::*;

/// It keeps the group `kept`, and its launcher has machines of the group `old`.
#[derive(Default)]
struct Cloud {
    lacks_launcher: bool,
    /// How long the provider and the launcher take to list.
    seconds: Mutex<(u64, u64)>,
    failure: Mutex<Option<CloudErrorKind>>,
    calls: Mutex<Vec<String>>,
}

impl Cloud {
    fn note(&self, call: &str, group: &str) -> Result<(), CloudError> {
        self.calls.lock().unwrap().push(format!("{call} {group}").trim().into());
        Ok(())
    }

    fn take_calls(&self) -> Vec<String> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }
}

#[async_trait]
impl Provider for Cloud {
    async fn list(&self) -> Result<Listing, CloudError> {
        let (own, _) = *self.seconds.lock().unwrap();
        sleep(Duration::from_secs(own)).await;
        Ok([("kept".into(), Ok(CloudGroup { id: "Kept".into(), ..CloudGroup::default() }))].into())
    }

    async fn grow(&self, group: &Name, _: u32, _: u32) -> Result<(), CloudError> {
        self.note("grow", group)
    }

    async fn delete(&self, group: &Name, _: &[InstanceId]) -> Result<(), CloudError> {
        self.note("delete", group)
    }

    async fn withdraw(&self, group: &Name, _: u32, _: u32) -> Result<(), CloudError> {
        self.note("withdraw", group)
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        if self.lacks_launcher { None } else { Some(self) }
    }
}

#[async_trait]
impl Launcher for Cloud {
    async fn list(&self, groups: &OpenGroups) -> Result<Listing, CloudError> {
        self.note("list", "")?;
        let (_, launcher) = *self.seconds.lock().unwrap();
        sleep(Duration::from_secs(launcher)).await;
        let failure = *self.failure.lock().unwrap();
        failure.map_or(Ok(()), |kind| Err(CloudError::new(kind, "no")))?;
        let group = CloudGroup { open: Some(OpenListing::default()), ..CloudGroup::default() };
        Ok(groups.keys().cloned().chain(["old".into()]).map(|name| (name, Ok(group.clone()))).collect())
    }

    async fn launch(&self, group: &Name, _: &OpenSpec, _: &[Order]) -> Result<(), CloudError> {
        self.note("launch", group)
    }

    async fn cancel(&self, group: &Name, _: &[Order]) -> Result<(), CloudError> {
        self.note("cancel", group)
    }

    async fn terminate(&self, group: &Name, _: &[InstanceId]) -> Result<(), CloudError> {
        self.note("terminate", group)
    }
}

fn open(names: &[&str]) -> OpenGroups {
    names.iter().map(|name| ((*name).into(), OpenSpec::default())).collect()
}

async fn readable(router: &Router, names: &[&str]) -> String {
    let listing = router.list(&open(names)).await.unwrap();
    let groups = listing.iter().map(|(name, group)| format!("{}{name}", if group.is_ok() { '+' } else { '-' }));
    groups.collect()
}

#[tokio::test]
async fn each_write_goes_to_the_side_that_listed_its_group_and_a_discovered_group_keeps_its_name() {
    let cloud = Arc::new(Cloud::default());
    let router = Router::new(cloud.clone());
    let kept = router.list(&open(&["any", "kept"])).await.unwrap().remove(&Name::from("kept")).unwrap().unwrap();
    assert!(kept.open.is_none() && kept.warnings[0].contains("the cloud has a group of this name (Kept)"), "{kept:?}");
    let sides = ["any", "kept", "old"].map(|name| router.listed_as(&name.into()).unwrap());
    assert_eq!(sides, [Listed::Open, Listed::Discovered, Listed::Orphaned]);

    let launch = CloudWrite::Launch { spec: OpenSpec::default(), orders: Vec::new() };
    let writes = [launch, CloudWrite::Cancel(vec![]), CloudWrite::Delete(vec![]), CloudWrite::Grow { from: 0, to: 1 }];
    let mut accepted = Vec::new();
    for (group, write) in ["any", "kept"].into_iter().flat_map(|group| writes.iter().map(move |write| (group, write))) {
        accepted.push(router.write(&group.into(), write).await.is_ok());
    }
    assert_eq!(accepted, [true, true, true, false, false, false, true, true]);
    assert_eq!(cloud.take_calls(), ["list", "launch any", "cancel any", "terminate any", "delete kept", "grow kept"]);
}

#[tokio::test]
async fn a_failing_launcher_fails_only_its_own_groups_and_is_left_in_peace_while_it_has_none() {
    let cloud = Arc::new(Cloud { failure: Some(CloudErrorKind::Denied).into(), ..Cloud::default() });
    let router = Router::new(cloud.clone());
    assert_eq!([readable(&router, &[]).await, readable(&router, &[]).await], ["+kept", "+kept"]);
    assert_eq!(cloud.take_calls(), ["list"]);
    assert_eq!(readable(&router, &["any"]).await, "-any+kept");

    *cloud.failure.lock().unwrap() = None;
    assert_eq!(readable(&router, &["any"]).await, "+any+kept+old");
    *cloud.failure.lock().unwrap() = Some(CloudErrorKind::Uncertain);
    assert_eq!(readable(&router, &["any"]).await, "-any+kept-old");
}

#[tokio::test]
async fn without_a_launcher_each_open_group_says_so() {
    let router = Router::new(Arc::new(Cloud { lacks_launcher: true, ..Cloud::default() }));
    assert_eq!(readable(&router, &[]).await, "+kept");
    let error = router.list(&open(&["any"])).await.unwrap().remove(&Name::from("any")).unwrap().unwrap_err();
    assert!(error.message.contains("this cloud provider has no open groups"), "{error}");
    assert_eq!(router.listed_as(&"any".into()), None);
}

#[tokio::test(start_paused = true)]
async fn a_slow_launcher_is_waited_for_from_the_end_of_the_providers_listing_and_fails_only_its_own_groups() {
    let cloud = Arc::new(Cloud::default());
    let router = Router::new(cloud.clone());
    for (names, seconds, listed, waited) in [
        (&[][..], (0, 4), "+kept", 3),
        (&[], (0, 2), "+kept+old", 2),
        (&["any"], (0, 29), "+any+kept+old", 29),
        (&["any"], (0, 31), "-any+kept-old", 30),
        (&["any"], (100, 129), "+any+kept+old", 129),
        (&["any"], (100, 131), "-any+kept-old", 130),
        (&["any"], (100, 1), "+any+kept+old", 100),
    ] {
        *cloud.seconds.lock().unwrap() = seconds;
        let start = Instant::now();
        assert_eq!((&*readable(&router, names).await, start.elapsed().as_secs()), (listed, waited), "{seconds:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_launcher_without_groups_is_asked_again_an_hour_after_a_refusal_and_at_once_after_another_failure() {
    use CloudErrorKind::{Denied, Rejected, Uncertain};
    for (kind, expected) in [(Denied, [1, 0, 1, 0]), (Rejected, [1, 0, 1, 0]), (Uncertain, [1; 4])] {
        let cloud = Arc::new(Cloud { failure: Some(kind).into(), ..Cloud::default() });
        let router = Router::new(cloud.clone());
        for (minutes, calls) in [0, 59, 2, 59].into_iter().zip(expected) {
            sleep(Duration::from_mins(minutes)).await;
            assert_eq!((&*readable(&router, &[]).await, cloud.take_calls().len()), ("+kept", calls), "{kind:?}");
        }
    }
}
