//! A new node's devices as users declare them: `[{"driver": "gpu.nvidia.com", "count": 2, "attributes": {...}}]`.

use serde_json::{Map, Value, json};

use super::{Attribute, Device, DeviceCapacity, NodeDevices, PoolTemplate, qualified};
use crate::{BadValue, Name, Quantity, Shared, nearest_spelling};

const FIELDS: [&str; 5] = ["driver", "count", "attributes", "capacity", "allowMultipleAllocations"];
const EXAMPLE: &str = r#"a list such as [{"driver":"gpu.nvidia.com","count":2,"attributes":{"type":"gpu"}}]"#;
/// No node is declared to have more devices.
const MOST_DEVICES: u64 = 1024;

pub fn parse_devices(text: &str) -> Result<NodeDevices, BadValue> {
    declared_devices(&serde_json::from_str(text).map_err(|_| BadValue::new(text, format!("JSON: {EXAMPLE}")))?)
}

pub fn declared_devices(list: &Value) -> Result<NodeDevices, BadValue> {
    let (mut pools, mut total) = (Vec::<PoolTemplate>::new(), 0);
    for entry in list.as_array().ok_or_else(|| bad(list, EXAMPLE))? {
        let device = device(entry)?;
        let count = if entry["count"].is_null() { Some(1) } else { entry["count"].as_u64() };
        let count = count.filter(|count| (1..=MOST_DEVICES - total).contains(count));
        let count = count
            .ok_or_else(|| bad(&entry["count"], &format!("a count above zero, of at most {MOST_DEVICES} in all")))?;
        total += count;
        let at = pools.iter().position(|pool| pool.driver == device.driver).unwrap_or(pools.len());
        if at == pools.len() {
            pools.push(PoolTemplate { driver: device.driver.clone(), ..PoolTemplate::default() });
        }
        pools[at].devices.push((Shared::new(device), count as u32));
    }
    Ok(pools.into_iter().map(Shared::new).collect())
}

fn bad(value: &Value, expected: &str) -> BadValue {
    BadValue::new(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), expected)
}

fn device(entry: &Value) -> Result<Device, BadValue> {
    let fields = entry.as_object().ok_or_else(|| bad(entry, &format!("an entry of {EXAMPLE}")))?;
    if let Some(unknown) = fields.keys().find(|field| !FIELDS.contains(&field.as_str())) {
        let hint = nearest_spelling(unknown, FIELDS).map(|field| format!("; did you mean {field}?"));
        return Err(BadValue::new(unknown, format!("a field of a device{}", hint.unwrap_or_default())));
    }
    let driver = entry["driver"].as_str().filter(|driver| !driver.is_empty());
    let driver = driver.ok_or_else(|| bad(entry, "a device with a driver, such as gpu.nvidia.com"))?;
    let entries = |field: &str| match &entry[field] {
        Value::Null => Ok(Map::new()),
        Value::Object(entries) => Ok(entries.clone()),
        other => Err(bad(other, &format!("a map of {field}"))),
    };
    let mut device = Device { driver: driver.into(), ..Device::default() };
    for (name, value) in entries("attributes")? {
        device.attributes.insert(qualified(driver, &name), attribute(&value)?);
    }
    for (name, value) in entries("capacity")? {
        let value = value.get("value").unwrap_or(&value);
        let amount: Quantity = value.as_str().map_or_else(|| value.to_string(), str::to_owned).parse()?;
        device.capacity.insert(qualified(driver, &name), DeviceCapacity { value: amount.milli().max(0), policy: None });
    }
    let shareable = &entry["allowMultipleAllocations"];
    device.is_shareable = !shareable.is_null() && shareable.as_bool().ok_or_else(|| bad(shareable, "true or false"))?;
    Ok(device)
}

/// A value is plain, or has its type as in a ResourceSlice.
fn attribute(value: &Value) -> Result<Attribute, BadValue> {
    let typed = value.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.iter().next());
    let (kind, inner) = typed.map_or((None, value), |(kind, inner)| (Some(kind.as_str()), inner));
    let attribute = match (kind, inner) {
        (None | Some("bool"), Value::Bool(flag)) => Some(Attribute::Bool(*flag)),
        (None | Some("int"), Value::Number(number)) => number.as_i64().map(Attribute::Int),
        (None | Some("string"), Value::String(text)) => Some(Attribute::String(text.as_str().into())),
        (Some("version"), Value::String(text)) => Some(Attribute::Version(text.as_str().into())),
        _ => None,
    };
    attribute
        .ok_or_else(|| bad(value, r#"a string, a whole number, true, false or a version such as {"version":"8.0.0"}"#))
}

/// Writes what [`declared_devices`] has read.
pub fn devices_declaration(devices: &NodeDevices) -> Value {
    let entry = |(device, count): &(Shared<Device>, u32)| {
        let short = |name: &Name| name.strip_prefix(&format!("{}/", device.driver)).unwrap_or(name).to_owned();
        let attributes = device.attributes.iter().filter_map(|(name, value)| {
            let value = match value {
                Attribute::Int(number) => json!(number),
                Attribute::Bool(flag) => json!(flag),
                Attribute::String(text) => json!(text),
                Attribute::Version(text) => json!({"version": text}),
                Attribute::Unique | Attribute::Unknown(_) => return None,
            };
            Some((short(name), value))
        });
        let capacity = device.capacity.iter().map(|(name, own)| (short(name), format_thousandths(own.value)));
        json!({
            "driver": device.driver,
            "count": count,
            "attributes": Value::from_iter(attributes),
            "capacity": Value::from_iter(capacity),
            "allowMultipleAllocations": device.is_shareable,
        })
    };
    devices.iter().flat_map(|pool| &pool.devices).map(entry).collect()
}

/// Writes an amount of a capacity as a quantity.
fn format_thousandths(amount: i64) -> String {
    if amount % 1000 == 0 { crate::format_amount("", amount / 1000) } else { format!("{amount}m") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_is_read_and_written_back() {
        let text = r#"[
            {"driver": "gpu.nvidia.com", "count": 2, "capacity": {"memory": "80Gi"},
             "attributes": {"type": "gpu", "cuda": {"version": "9.0.0"}, "example.com/numa": 1}},
            {"driver": "nic.example.com", "allowMultipleAllocations": true}
        ]"#;
        let devices = parse_devices(text).unwrap();
        let (gpu, count) = &devices[0].devices[0];
        assert_eq!((*count, devices[0].gpus(), devices[1].gpus()), (2, 2, 0));
        assert_eq!(gpu.attributes[&"gpu.nvidia.com/cuda".into()], Attribute::Version("9.0.0".into()));
        assert_eq!(gpu.attributes[&"example.com/numa".into()], Attribute::Int(1));
        assert_eq!(gpu.capacity[&"gpu.nvidia.com/memory".into()].value, 1000 * (80 << 30));
        assert_eq!(declared_devices(&devices_declaration(&devices)), Ok(devices));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            ("gpu.nvidia.com=2", "is not JSON"),
            (r#"{"driver":"a"}"#, "is not a list"),
            (r#"[{"count":2}]"#, "with a driver"),
            (r#"[{"driver":"a","atributes":{}}]"#, "did you mean attributes?"),
            (r#"[{"driver":"a","count":1000},{"driver":"b","count":1000}]"#, "at most 1024"),
            (r#"[{"driver":"a","attributes":{"cuda":8.6}}]"#, "a version such as"),
            (r#"[{"driver":"a","capacity":{"memory":"80GB"}}]"#, "did you mean 80Gi?"),
        ] {
            let message = parse_devices(text).unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
    }
}
