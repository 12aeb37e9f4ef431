use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;

fn run(source: &str, object: &Value) -> Result<Value, String> {
    let mut paths = Paths::new();
    let expression =
        Expression::compile("it", source, Scope::default(), &mut paths).map_err(|fault| fault.to_string())?;
    with_object(&paths, object, &Related::new(), Timestamp::UNIX_EPOCH, |evaluator| evaluator.value(&expression))
}

#[test]
fn an_expression_gives_what_the_api_server_gave_or_names_the_function_that_it_lacks() {
    let object = serde_json::from_str(include_str!("../../../../tests/fixtures/cel/object.json")).unwrap();
    let (mut wrong, mut refused) = (Vec::new(), Vec::new());
    for row in include_str!("../../../../tests/fixtures/cel/expressions.tsv").lines().skip(1) {
        let (source, expected) = row.split_once('\t').unwrap();
        match run(source, &object) {
            Ok(value) if value.as_str().map_or_else(|| value.to_string(), str::to_owned) == expected => {}
            Err(_) if expected == "error" => {}
            Err(why) if why.contains("there is no function") => refused.push(source),
            result => wrong.push(format!("{source}: {result:?}, not {expected}")),
        }
    }
    assert_eq!((wrong, refused), (vec![], vec!["url(object.spec.url).getHostname()"]));
}

#[test]
#[rustfmt::skip]
fn fields_are_selected_as_in_kubernetes() {
    let object = json!({"spec": {"a": {"b": 1}, "text": "hunter2", "list": [{"c": 2}, {}], "none": null}, "kind": "A"});
    for (source, expected) in [
        ("object.spec.a.b + 1", Some(json!(2))),
        ("object.spec.?absent.orValue(false)", Some(json!(false))),
        ("object.?status.?a.?b.orValue('no')", Some(json!("no"))),
        ("object.?spec.a.b.orValue(0)", Some(json!(1))),
        ("object.spec[?'a'].hasValue() && has(object.spec.text) && !has(object.spec.none)", Some(json!(true))),
        ("object.spec.list.map(it, it.?c.orValue(0))", Some(json!([2, 0]))),
        (&format!("{}1{}", "(".repeat(60), ")".repeat(60)), Some(json!(1))),
        (&format!("{}1", "1 + ".repeat(62)), Some(json!(63))),
        ("size(object) + size(object.spec)", Some(json!(5))),
        ("timestamp('2026-01-05T11:00:00+01:00') + duration('1m')", Some(json!("2026-01-05T10:01:00Z"))),
        ("object.spec.text.length", None),
        ("object.spec.absent", None),
        ("int(object.spec.text)", None),
        ("object.spec.a[object.spec.text]", None),
        ("object.spec.list[5]", None),
    ] {
        let result = run(source, &object);
        assert!(!format!("{result:?}").contains("hunter2"), "{source}");
        assert_eq!(result.clone().ok(), expected, "{source}: {result:?}");
    }
}

#[test]
#[rustfmt::skip]
fn a_fault_is_named_with_its_column() {
    for (source, expected) in [
        ("object.spec.a == ", "column 18"),
        ("object.a || objet.b", "column 13: there is no variable objet"),
        ("object.a.lower()", "column 10: there is no function lower"),
        ("string(now)", "only the values under `set`"),
        ("Widget{a: 1}", "not supported"),
        ("object.?a == 'x'", "an optional never equals a plain value"),
        ("object.?a.b in ['x']", "an optional never equals a plain value"),
        ("object.spec.?a == object.metadata.name", "an optional never equals a plain value"),
        ("object.?a in object.list", "an optional never equals a plain value"),
        ("size(object.a) == '1'", "the types int and string"),
        (r"object.a.matches(r'\p{L}')", "the pattern is not supported"),
        ("url(object.a).getHost()", "there is no function getHost"),
        ("related.claim.size() > 0", "is called claim"),
        (&format!("{}1", "1+".repeat(400)), "ecursion"),
        (&format!("object{}", ".a".repeat(400)), "ecursion"),
        (&"1 + ".repeat(600), "longer than"),
        (&format!("{}1{}", "(".repeat(500), ")".repeat(500)), "ecursion"),
    ] {
        let fault = run(source, &json!({})).unwrap_err();
        assert!(fault.contains(expected), "{fault}");
    }
}

#[test]
fn the_forms_of_max_that_released_runbooks_have_keep_their_value() {
    assert_eq!(run("[max([1, 3]), max(2, 1), min([4, 5]), [1, 7].max()]", &json!({})), Ok(json!([3, 2, 4, 7])));
}

#[test]
fn work_is_counted_so_that_a_long_list_is_read_and_a_runaway_gives_no_answer() {
    let resources = vec![json!({"name": "payments-api-7", "health": {"status": "Healthy"}}); 5000];
    let object = json!({"list": vec![1; 20_000], "text": "x".repeat(100_000), "resources": resources});
    for source in [
        "object.resources.filter(r, r.?health.?status.orValue('') == 'Degraded').size() == 0",
        r"object.resources.all(r, r.name.matches(r'^[\w-]{3,63}$'))",
    ] {
        assert_eq!(run(source, &object), Ok(json!(true)), "{source}");
    }
    for source in [
        "object.list.all(a, object.list.all(b, a == b)) || true",
        "object.list.all(a, !(2 in object.list))",
        "object.resources.all(r, object.?resources[?0].hasValue())",
        "sets.contains(object.list, object.list)",
        "object.text.matches('(x{1,30}){1,30}y')",
        "object.text.replace('', object.text) == ''",
        &format!("[object.text]{}.size() > 0", ".map(a, a + a + a)".repeat(12)),
        &format!("[object.text]{}.size() > 0", ".map(a, [a, a, a])".repeat(12)),
    ] {
        assert_eq!(run(source, &object), Err("it failed: it takes too many steps".to_owned()), "{source}");
    }
}
