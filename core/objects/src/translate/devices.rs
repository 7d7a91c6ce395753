//! DeviceClasses, ResourceSlices and DeviceTaintRules.

use std::collections::BTreeMap;

use plimsoll_model::{
    Attribute, Counter, Device, DeviceCapacity, DeviceClass, DeviceObject, DeviceTaintRule, Effect, Kind, Name, Object,
    ObjectKey, PublishedDevice, Quantity, Reach, RequestPolicy, ResourceSlice, Shared, Taint, qualified,
};

use super::selector::NodeSelector;
use super::{Metadata, View};
use crate::json::{At, Problem, Result, Scalar, each, views};

views! {
    pub(super) struct ClassView<'a> {
        metadata: Metadata<'a>,
        spec: ClassSpec<'a>,
    }

    struct ClassSpec<'a> {
        selectors: Vec<SelectorView<'a>>,
        extended_resource_name: Scalar<'a>,
    }

    pub(super) struct SelectorView<'a> {
        cel: Cel<'a>,
    }

    struct Cel<'a> {
        expression: Scalar<'a>,
    }

    pub(super) struct SliceView<'a> {
        metadata: Metadata<'a>,
        spec: SliceSpec<'a>,
    }

    struct SliceSpec<'a> {
        driver: Scalar<'a>,
        pool: Pool<'a>,
        node_name: Scalar<'a>,
        node_selector: Option<NodeSelector<'a>>,
        all_nodes: Scalar<'a>,
        per_device_node_selection: Scalar<'a>,
        devices: Vec<DeviceView<'a>>,
        shared_counters: Vec<CounterSet<'a>>,
    }

    struct Pool<'a> {
        name: Scalar<'a>,
        generation: Scalar<'a>,
        resource_slice_count: Scalar<'a>,
    }

    struct DeviceView<'a> {
        name: Scalar<'a>,
        attributes: BTreeMap<String, AttributeView<'a>>,
        capacity: BTreeMap<String, CapacityView<'a>>,
        allow_multiple_allocations: Scalar<'a>,
        binds_to_node: Scalar<'a>,
        consumes_counters: Vec<CounterSet<'a>>,
        taints: Vec<TaintView<'a>>,
        node_name: Scalar<'a>,
        node_selector: Option<NodeSelector<'a>>,
        all_nodes: Scalar<'a>,
    }

    struct AttributeView<'a> {
        int: Scalar<'a>,
        bool: Scalar<'a>,
        string: Option<Scalar<'a>>,
        version: Scalar<'a>,
    }

    struct CapacityView<'a> {
        value: Scalar<'a>,
        request_policy: Option<Policy<'a>>,
    }

    struct Policy<'a> {
        default: Scalar<'a>,
        valid_values: Vec<Scalar<'a>>,
        valid_range: Range<'a>,
    }

    struct Range<'a> {
        min: Scalar<'a>,
        max: Scalar<'a>,
        step: Scalar<'a>,
    }

    /// A pool's set has a `name`, and a device names the `counterSet` that it draws on.
    struct CounterSet<'a> {
        name: Scalar<'a>,
        counter_set: Scalar<'a>,
        counters: BTreeMap<String, CapacityView<'a>>,
    }

    struct TaintView<'a> {
        key: Scalar<'a>,
        value: Scalar<'a>,
        effect: Scalar<'a>,
    }

    pub(super) struct TaintRuleView<'a> {
        metadata: Metadata<'a>,
        spec: RuleSpec<'a>,
    }

    struct RuleSpec<'a> {
        device_selector: Option<RuleSelector<'a>>,
        taint: TaintView<'a>,
    }

    struct RuleSelector<'a> {
        driver: Scalar<'a>,
        pool: Scalar<'a>,
        device: Scalar<'a>,
        device_class_name: Scalar<'a>,
        selectors: Vec<SelectorView<'a>>,
    }
}

pub(super) fn expressions(selectors: &[SelectorView<'_>]) -> Result<Vec<Name>> {
    each("selectors", selectors, |selector| selector.cel.expression.required("cel.expression"))
}

pub(super) fn thousandths(field: &str, text: &Scalar<'_>) -> Result<Option<i64>> {
    Ok(text.parsed::<Quantity>(field)?.map(|amount| amount.milli().max(0)))
}

impl View for ClassView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        Ok(Object::from(DeviceObject::Class(DeviceClass {
            name: key.name,
            selectors: expressions(&self.spec.selectors).at("spec")?,
            extended_resource: self.spec.extended_resource_name.stated_name(),
            created: self.metadata.created()?.unwrap_or_default(),
        })))
    }
}

impl View for SliceView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        self.spec.slice(key.name).map(|slice| DeviceObject::Slice(slice).into()).at("spec")
    }
}

impl SliceSpec<'_> {
    fn slice(&self, name: Name) -> Result<ResourceSlice> {
        let (driver, is_per_device) =
            (self.driver.required("driver")?, self.per_device_node_selection.flag("perDeviceNodeSelection")?);
        let published = |view: &DeviceView<'_>| {
            let own_reach = || reach(&view.node_name, &view.node_selector, &view.all_nodes);
            Ok(PublishedDevice {
                name: view.name.required("name")?,
                device: Shared::new(view.device(&driver)?),
                taints: view.taints.iter().filter_map(TaintView::taint).collect(),
                reach: is_per_device.then(own_reach).transpose()?,
                binds_to_node: view.binds_to_node.flag("bindsToNode")?,
            })
        };
        Ok(ResourceSlice {
            name,
            pool: self.pool.name.required("pool.name")?,
            generation: self.pool.generation.number("pool.generation", 0..=i64::MAX)?.unwrap_or(0),
            slice_count: self.pool.resource_slice_count.count("pool.resourceSliceCount")?.unwrap_or(1),
            reach: if is_per_device {
                Reach::All
            } else {
                reach(&self.node_name, &self.node_selector, &self.all_nodes)?
            },
            devices: each("devices", &self.devices, published)?,
            counters: counters("sharedCounters", &self.shared_counters)?,
            driver,
        })
    }
}

fn reach(name: &Scalar<'_>, selector: &Option<NodeSelector<'_>>, all: &Scalar<'_>) -> Result<Reach> {
    match (name.stated_name(), selector) {
        (Some(node), _) => Ok(Reach::Node(node)),
        (None, Some(selector)) => selector.affinity().map(Reach::Nodes).at("nodeSelector"),
        _ if all.flag("allNodes")? => Ok(Reach::All),
        _ => Err(Problem::new("nodeName", "is required, unless there is a nodeSelector or allNodes")),
    }
}

fn counters(field: &str, sets: &[CounterSet<'_>]) -> Result<Vec<Counter>> {
    let of_set = |own: &CounterSet<'_>| -> Result<Vec<_>> {
        let set = own.counter_set.stated_name().map_or_else(|| own.name.required("name"), Ok)?;
        let counter = |(name, counter): (&String, &CapacityView<'_>)| {
            let amount = thousandths(name, &counter.value).at("counters")?.unwrap_or(0);
            Ok(Counter { set: set.clone(), name: name.as_str().into(), amount })
        };
        own.counters.iter().map(counter).collect()
    };
    Ok(each(field, sets, of_set)?.concat())
}

impl DeviceView<'_> {
    fn device(&self, driver: &Name) -> Result<Device> {
        let mut device = Device {
            driver: driver.clone(),
            is_shareable: self.allow_multiple_allocations.flag("allowMultipleAllocations")?,
            consumes: counters("consumesCounters", &self.consumes_counters)?,
            ..Device::default()
        };
        for (name, view) in &self.attributes {
            device.attributes.insert(qualified(driver, name), view.attribute().at(name).at("attributes")?);
        }
        for (name, view) in &self.capacity {
            device.capacity.insert(qualified(driver, name), view.capacity().at(name).at("capacity")?);
        }
        Ok(device)
    }
}

impl AttributeView<'_> {
    fn attribute(&self) -> Result<Attribute> {
        Ok(if let Some(number) = self.int.number("int", i64::MIN..=i64::MAX)? {
            Attribute::Int(number)
        } else if !self.bool.is_empty() {
            Attribute::Bool(self.bool.flag("bool")?)
        } else if let Some(text) = &self.string {
            Attribute::String(text.name())
        } else {
            // A value of a newer type, such as a list, cannot be compared.
            self.version.stated_name().map_or(Attribute::Unique, Attribute::Version)
        })
    }
}

impl CapacityView<'_> {
    fn capacity(&self) -> Result<DeviceCapacity> {
        let policy = |Policy { default, valid_values, valid_range: range }: &Policy<'_>| {
            Ok(Box::new(RequestPolicy {
                default: thousandths("default", default)?,
                values: each("validValues", valid_values, |value| Ok(thousandths("", value)?.unwrap_or(0)))?,
                min: thousandths("validRange.min", &range.min)?,
                max: thousandths("validRange.max", &range.max)?,
                step: thousandths("validRange.step", &range.step)?.filter(|step| *step > 0),
            }))
        };
        let policy = self.request_policy.as_ref().map(policy).transpose().at("requestPolicy")?;
        Ok(DeviceCapacity { value: thousandths("value", &self.value)?.unwrap_or(0), policy })
    }
}

impl TaintView<'_> {
    /// The scheduler ignores any other effect.
    fn taint(&self) -> Option<Taint> {
        let effect = self.effect.parse().ok().filter(|effect| *effect != Effect::PreferNoSchedule)?;
        Some(Taint::new(self.key.name(), self.value.name(), effect))
    }
}

impl View for TaintRuleView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        let mut rule = DeviceTaintRule { name: key.name, taint: self.spec.taint.taint(), ..DeviceTaintRule::default() };
        if let Some(selector) = &self.spec.device_selector {
            [rule.driver, rule.pool, rule.device, rule.class] =
                [&selector.driver, &selector.pool, &selector.device, &selector.device_class_name]
                    .map(Scalar::stated_name);
            rule.selectors = expressions(&selector.selectors).at("spec.deviceSelector")?;
            rule.has_selector = true;
        }
        Ok(DeviceObject::TaintRule(rule).into())
    }
}
