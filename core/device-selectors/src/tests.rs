//! What is particular to Plimsoll. `tests/tests/scheduler` compares verdicts with kube-scheduler's.

use plimsoll_model::parse_devices;

use super::*;

fn gpu(model: &str, uuid: Attribute) -> Shared<Device> {
    let text = format!(r#"[{{"driver":"d","attributes":{{"model":"{model}"}},"capacity":{{"memory":"40Gi"}}}}]"#);
    let mut device = (*parse_devices(&text).unwrap()[0].devices[0].0).clone();
    device.attributes.insert("d/uuid".into(), uuid);
    Shared::new(device)
}

fn evaluations(expression: &Name) -> usize {
    with_selector(expression, |own| Ok(own.verdicts.iter().map(|(_, known)| known.len()).sum())).unwrap()
}

#[test]
fn devices_that_differ_in_nothing_that_is_read_are_evaluated_once() {
    let by_model = "cel.bind(own, device.attributes['d'], own.model == 'a')".into();
    let by_uuid = "device.attributes['d']['uu' + 'id'] == 7".into();
    let by_any = "device.attributes['d'].exists(name, device.attributes['d'][name] == 8)".into();
    for number in 0..100 {
        let device = gpu(["a", "b"][number as usize % 2], Attribute::Int(number));
        let verdicts = [&by_model, &by_uuid, &by_any].map(|own| matches(own, &device));
        assert_eq!(verdicts, [number % 2 == 0, number == 7, number == 8].map(Ok));
    }
    assert_eq!([&by_model, &by_uuid, &by_any].map(evaluations), [2, 100, 100]);
}

#[test]
fn what_cannot_be_evaluated_has_a_reason() {
    let loops = "lists.range(999).all(a, lists.range(999).all(b, a + b >= 0))";
    let deep = ["(", "[", "f(", "!(", "{1:", "true?"].map(|opening| format!("{}1", opening.repeat(1500)));
    let chains = [".a", "+1", "[0]", ".f()"].map(|link| format!("device{}", link.repeat(2000)));
    let long = format!("'{}' == ''", "a".repeat(LONGEST));
    let cases = [
        ("device.attributes['d'].colour == 'red'", "the device has no colour"),
        ("device.attributes['other'].model == 'a'", "the device has no model"),
        ("device.attributes['d'].?uuid.orValue('') != 'x'", "uuid is not known"),
        ("device.driver", "not bool"),
        ("device.capacity['d'].memory", ""),
        ("device.capacity['d'].memory.isLessThan(quantity('80GB'))", "did you mean 80Gi?"),
        ("device.capacity['d'].memory > 5", "overload"),
        ("url('https://a').getHost() == 'a'", "url"),
        ("[1].filter(it, it > 1).max() == 1", "an empty list"),
        ("device.driver.find('(') == ''", "regex"),
        ("device.driver ==", "Syntax error"),
        ("", "Syntax error"),
        (loops, "budget"),
        (&long, "the limit is 10240"),
    ];
    for (text, words) in cases.into_iter().chain(deep.iter().chain(&chains).map(|text| (text.as_str(), ""))) {
        let error = matches(&text.into(), &gpu("a", Attribute::Unique)).unwrap_err();
        assert!(error.contains(words) && !error.is_empty(), "{}: {error}", shortened(text));
    }
}

#[test]
fn the_deepest_and_the_longest_expressions_are_evaluated() {
    let deep = format!("{}true{}", "(true && ".repeat(30), ")".repeat(30));
    let long = format!("{}true", "device.driver == 'x' || ".repeat(400));
    for text in [deep, long] {
        assert_eq!(matches(&text.into(), &gpu("a", Attribute::Unique)), Ok(true));
    }
}
