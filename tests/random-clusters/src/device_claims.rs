//! ResourceClaims for the pods of a cluster: allocated ones for bound pods, and any request at all for pending ones.

use plimsoll_model::Kind;
use serde_json::{Value, json};

use super::devices::{FABRIC, Free, GPU, Gates, LARGE_GPU, NIC, PARTS};
use super::{NAMESPACES, Random, RandomCluster};

/// `@` stands for the attributes of the GPUs' driver, and `#` for its capacities.
const SELECTORS: [&str; 26] = [
    "@.model == 'b'",
    "@.model in ['a', 'big-c']",
    "@.model.startsWith('big') && @.fast",
    "@.model.upperAscii().matches('^(A|BIG-.)$')",
    "@.model.split('-').size() == 2 ? @.index < 3 : !@.fast",
    "@.index % 2 == 0",
    "@['index'] >= 1",
    "@.cuda.isGreaterThan(semver('8.0.0'))",
    "@.cuda.compareTo(semver('9.0.0')) < 0",
    "@.cuda.major() >= 9 || @.cuda == semver('v7.05', true)",
    "#.memory.compareTo(quantity('80Gi')) >= 0",
    "#.memory.isLessThan(quantity('41Gi')) && !(#.memory == quantity('17179869184'))",
    "#.memory.sub(quantity('16Gi')).add(1).asInteger() > 1",
    "#.memory.asApproximateFloat() / 1e9 > 50.0",
    "cel.bind(own, @, own.fast && own.model != 'a')",
    "has(device.attributes['example.com'].root)",
    "device.attributes['example.com'].?root.orValue(7) != 0",
    "'root' in device.attributes['example.com'] && device.attributes['example.com'].root == 1",
    "!has(device.attributes['other.example.com'].colour) && device.attributes['other.example.com'].size() == 0",
    "@.colour == 'red' || true",
    "@.exists(name, name == 'fast') && ['a', 'b'].exists_one(model, @.model == model)",
    "sets.contains(['a', 'b', 'big-d'], [@.model])",
    "@.model.find('-[a-c]') == '-c' || @.model.find('z') != ''",
    "@.model.findAll('[a-d]').size() == 2 && @.model.findAll('[a-z]', 1) == ['b']",
    "[int(@.index), 1].sum() > 2 || [int(@.index), 1].max() == [3, 1, 2].min()",
    "[1, int(@.index), 3].isSorted() || [0, 4, 0].lastIndexOf(int(@.index)) - [0, 4].indexOf(int(@.index)) == 2",
];

impl RandomCluster {
    /// Publishes devices, and gives claims to every pending pod and to many others.
    pub fn with_devices(mut self, gates: Gates) -> Self {
        let mut free = self.add_devices(gates);
        let pods: Vec<_> = (0..self.objects.len()).filter(|at| self.objects[*at]["kind"] == "Pod").collect();
        let (bound, pending): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|at| self.objects[*at]["spec"]["nodeName"].is_string());
        let mut shared = Vec::new();
        for at in bound {
            shared.extend(self.allocate_for(at, &mut free, gates));
        }
        for _ in 0..2 {
            let (name, spec) = (self.name("shared"), claim(&mut self.random, gates, false));
            self.add(
                Kind::ResourceClaim,
                json!({"metadata": {"namespace": NAMESPACES[0], "name": name}, "spec": spec}),
            );
            shared.push(name);
        }
        pending.into_iter().for_each(|at| self.claim_for(at, &shared, gates));
        self
    }

    /// Returns the claim's name if other pods may use it too.
    fn allocate_for(&mut self, at: usize, free: &mut Vec<Free>, gates: Gates) -> Option<String> {
        let pod = self.objects[at].clone();
        let node = pod["spec"]["nodeName"].as_str().unwrap();
        let near: Vec<_> = (0..free.len()).filter(|at| free[*at].node.as_ref().is_none_or(|own| own == node)).collect();
        if near.is_empty() || self.random.chance(35) {
            return None;
        }
        let device = free.remove(self.random.pick(near));
        // One partition of a node at most is taken, so that no counter is overdrawn.
        free.retain(|other| !(device.driver == PARTS && other.driver == PARTS && other.pool == device.pool));
        let class = [(GPU, "gpu"), (PARTS, "part"), (NIC, "nic"), (FABRIC, "fabric")]
            .into_iter()
            .find(|own| own.0 == device.driver);
        let mut request = json!({"deviceClassName": class.unwrap().1});
        let mut result =
            json!({"request": "main", "driver": device.driver, "pool": device.pool, "device": device.name});
        let is_red = pod["metadata"]["namespace"] == NAMESPACES[0];
        if gates == Gates::All && self.is_shareable(&device) {
            result["shareID"] = json!(format!("00000000-0000-4000-8000-{at:012}"));
            result["consumedCapacity"] = json!({"bandwidth": self.random.pick(["2G", "4G", "7G"])});
        } else if is_red && self.random.chance(10) {
            (request["adminAccess"], result["adminAccess"]) = (json!(true), json!(true));
        }
        let here = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]});
        let status = json!({
            "allocation": {"devices": {"results": [result]}, "nodeSelector": device.node.is_some().then_some(here)},
            "reservedFor": [{"resource": "pods", "name": pod["metadata"]["name"], "uid": "1"}],
        });
        let spec = json!({"devices": {"requests": [{"name": "main", "exactly": request}]}});
        if is_red && pod["metadata"]["deletionTimestamp"].is_null() && self.random.chance(25) {
            let name = self.name("shared");
            let metadata = json!({"namespace": NAMESPACES[0], "name": name});
            self.add(Kind::ResourceClaim, json!({"metadata": metadata, "spec": spec, "status": status}));
            self.objects[at]["spec"]["resourceClaims"] = json!([{"name": "shared", "resourceClaimName": name}]);
            return Some(name);
        }
        self.add_own_claim(at, "own", spec);
        self.objects.last_mut().unwrap()["status"] = status;
        None
    }

    fn is_shareable(&self, device: &Free) -> bool {
        let slices = self.objects.iter().map(|own| &own["spec"]).filter(|own| own["driver"] == device.driver);
        let mut devices =
            slices.filter(|own| own["pool"]["name"] == device.pool).flat_map(|own| own["devices"].as_array().unwrap());
        devices.any(|own| own["name"] == device.name && own["allowMultipleAllocations"] == true)
    }

    fn claim_for(&mut self, at: usize, shared: &[String], gates: Gates) {
        let (pod, random) = (&mut self.objects[at], &mut self.random);
        // Most pods lose their other rules, so that the devices decide.
        // With extended resources on, kube-scheduler 1.34.3 lets huge pages onto a node that has none.
        let has_huge_pages = gates != Gates::Default && pod["spec"].to_string().contains("hugepages");
        if has_huge_pages || (pod["spec"]["volumes"].is_null() && random.chance(85)) {
            pod["spec"] =
                json!({"containers": [{"name": "main", "image": "pause"}], "tolerations": [{"operator": "Exists"}]});
        }
        let is_red = pod["metadata"]["namespace"] == NAMESPACES[0];
        // An error would cost a pod its nomination, and so change the cluster.
        if pod["status"]["nominatedNodeName"].is_string() {
            let request = json!({"name": "main", "exactly": {"deviceClassName": "gpu"}});
            return self.add_own_claim(at, "own", json!({"devices": {"requests": [request]}}));
        }
        if random.chance(3) {
            let selector = json!({"cel": {"expression": format!("device.attributes['{GPU}'].colour == 'red'")}});
            let request = json!({"name": "main", "exactly": {"deviceClassName": "large", "selectors": [selector]}});
            return self.add_own_claim(at, "own", json!({"devices": {"requests": [request]}}));
        }
        if gates != Gates::Default && random.chance(10) {
            let count = random.number(1..=if gates == Gates::All { 1 } else { 2 });
            pod["spec"]["containers"][0]["resources"]["limits"][LARGE_GPU] = json!(count.to_string());
        }
        if is_red && random.chance(20) {
            pod["spec"]["resourceClaims"] = json!([{"name": "shared", "resourceClaimName": random.pick(shared)}]);
            if random.chance(60) {
                return;
            }
        }
        for entry in &["first", "second"][..self.random.pick([1, 1, 1, 2])] {
            let spec = claim(&mut self.random, gates, is_red);
            self.add_own_claim(at, entry, spec);
        }
    }

    /// Adds a template, and last the claim that the controller would make from it.
    fn add_own_claim(&mut self, at: usize, entry: &str, spec: Value) {
        let (name, pod) = (self.name("claim"), &mut self.objects[at]);
        let mut push = |part: &str, list: &str, item: Value| {
            let earlier = pod[part][list].as_array().cloned().unwrap_or_default();
            pod[part][list] = earlier.into_iter().chain([item]).collect();
        };
        push("spec", "resourceClaims", json!({"name": entry, "resourceClaimTemplateName": name}));
        push("status", "resourceClaimStatuses", json!({"name": entry, "resourceClaimName": name}));
        let owner =
            json!({"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "uid": "1", "controller": true});
        let mut metadata = json!({"namespace": pod["metadata"]["namespace"], "name": name});
        self.add(Kind::ResourceClaimTemplate, json!({"metadata": metadata, "spec": {"spec": spec}}));
        metadata["ownerReferences"] = json!([owner]);
        metadata["annotations"] = json!({"resource.kubernetes.io/pod-claim-name": entry});
        self.add(Kind::ResourceClaim, json!({"metadata": metadata, "spec": spec}));
    }
}

fn claim(random: &mut Random, gates: Gates, may_be_admin: bool) -> Value {
    let (mut requests, mut constrainable) = (Vec::new(), Vec::new());
    for name in &["one", "two"][..random.pick([1, 1, 2])] {
        let mut alternative = |random: &mut Random, path: String| {
            let own = alternative(random, gates, !path.ends_with("/next"));
            let is_counted = own["allocationMode"].is_null() || random.chance(10);
            constrainable.extend((own["deviceClassName"] != "part" && is_counted).then_some(path));
            own
        };
        requests.push(if random.chance(25) {
            let named = |own: &str| {
                let mut alternative = alternative(random, format!("{name}/{own}"));
                alternative["name"] = json!(own);
                alternative
            };
            json!({"name": name, "firstAvailable": (["best", "next"].map(named))})
        } else {
            let mut exactly = alternative(random, (*name).into());
            random.maybe(
                if may_be_admin && exactly["deviceClassName"] != "part" { 10 } else { 0 },
                &mut exactly,
                "adminAccess",
                &[true],
            );
            json!({"name": name, "exactly": exactly})
        });
    }
    let mut devices = json!({"requests": requests});
    if !constrainable.is_empty() && random.chance(35) {
        let attributes =
            ["example.com/root".into(), "example.com/root".into(), format!("{GPU}/model"), format!("{GPU}/cuda")];
        // kube-scheduler 1.34.3 takes the values of any two devices for distinct, so these have to be.
        let (kind, attribute) = if gates == Gates::All && random.chance(35) {
            ("distinctAttribute", "example.com/slot".into())
        } else {
            ("matchAttribute", random.pick(attributes))
        };
        devices["constraints"] = json!([{kind: attribute, "requests": constrainable}]);
    }
    json!({"devices": devices})
}

/// kube-scheduler 1.34.3 mixes a later alternative that wants all devices up with the first, so none is drawn.
fn alternative(random: &mut Random, gates: Gates, is_first: bool) -> Value {
    let classes = ["gpu", "gpu", "gpu", "gpu", "large", "nic", "nic", "fabric", "part", "part"];
    let class = random.pick(&classes[..if gates == Gates::Default { 8 } else { 10 }]);
    let mut own = json!({"deviceClassName": if random.chance(1) { "absent" } else { class }});
    if gates != Gates::All && is_first && random.chance(12) && *class != "part" {
        own["allocationMode"] = json!("All");
    } else if gates != Gates::All {
        random.maybe(45, &mut own, "count", &[1, 2, 2, 3]);
    }
    let selector = |text: &str| {
        let text = text
            .replace('@', &format!("device.attributes['{GPU}']"))
            .replace('#', &format!("device.capacity['{GPU}']"));
        json!({"cel": {"expression": text}})
    };
    match *class {
        "gpu" | "large" if random.chance(65) => {
            own["selectors"] = random.few(|random| selector(random.pick(SELECTORS)))
        }
        "part" => {
            let size = format!("device.attributes['{PARTS}'].quarters == {}", random.pick([1, 2, 4]));
            random.maybe(85, &mut own, "selectors", &[json!([selector(&size)])]);
        }
        _ => {}
    }
    if gates == Gates::All {
        let bandwidths =
            ["500M", "2G", "3G", "5G", "8G", "11G"].map(|amount| json!({"requests": {"bandwidth": amount}}));
        random.maybe(if *class == "nic" { 75 } else { 2 }, &mut own, "capacity", &bandwidths);
        random.maybe(
            if *class == "gpu" { 10 } else { 0 },
            &mut own,
            "capacity",
            &[json!({"requests": {"memory": "40Gi"}})],
        );
    }
    if gates != Gates::Default {
        let tolerations = [
            json!([{"operator": "Exists"}]),
            json!([{"key": "hot", "value": "very"}, {"key": "upgrade", "operator": "Exists"}]),
            json!([{"key": "hot", "operator": "Exists", "effect": "NoSchedule"}]),
        ];
        random.maybe(30, &mut own, "tolerations", &tolerations);
    }
    own
}
