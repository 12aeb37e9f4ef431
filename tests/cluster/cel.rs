//! Puts the same expressions to unsnag and to the API server.

use std::collections::{BTreeMap, BTreeSet};

use proptest::{prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};
use testbed::{
    Bed,
    crds::{self, Crd},
    find, items, text,
};

use crate::PROGRAM;

const GENERATED: usize = 400;

#[rustfmt::skip]
const INTS: &[&str] = &["object.spec.count", "0", "-7", "size(object.spec.note)", "object.spec.?absent.orValue(2)", "object.spec.absent",
    "object.spec.?count.orValue(object.spec.absent)", "9223372036854775807", "object.spec.ports[1]"];
#[rustfmt::skip]
const TEXTS: &[&str] = &["object.spec.note", "object.spec.image", "''", "' 12 '", "'12'", "object.spec.?a.?b.orValue('a,b')"];
#[rustfmt::skip]
const QUANTITIES: &[&str] = &["'250m'", "'1Gi'", "'1.5Gi'", "'1000m'", "'1e3'", "'1.5k'", "'-2'", "'100Ti'", "'1K'", "'0.1n'", "'1 Mi'", "'1073741824'"];
const VERSIONS: &[&str] = &["'1.2.3'", "'v1.2'", "'1.10.0-rc.1'", "'1.10.0+b7'", "'01.2.3'", "'1.10.0'", "'1-a'"];
const DURATIONS: &[&str] = &["'90m'", "'1h 30m'", "'1.5s'", "'-2h3m'", "'1d'", "'0'", "'10'", "'250ms'"];
const TIMES: &[&str] =
    &["'2026-03-10T23:30:00Z'", "'2026-03-01T01:00:00+02:00'", "'2026-03-10T08:00:00.250Z'", "'2026-03-10'"];
const PATTERNS: &[&str] = &[r"r'^\w+ \w+$'", r"r'\d+'", "'(?i)WEB'", r"r'\bcaf'", "'[[:alpha:]]{2,4}'", "'.$'"];
const DOUBLES: &[&str] = &["object.spec.ratio", "3.0", "1000000.0", "0.00001", "-123456.5"];
const LISTS: &[&str] = &["object.spec.ports", "object.spec.none", "[3, 1, 3]"];

/// Each letter in braces stands for a value of its type, which may be one more of these.
#[rustfmt::skip]
const FORMS: &[(char, &str)] = &[
    ('i', "({i} + {i})"), ('i', "({i} / {i})"), ('i', "({i} % {i})"), ('i', "int({s})"), ('i', "int({f})"), ('i', "{l}.sum()"),
    ('i', "{l}.max()"), ('i', "{l}.min()"), ('i', "{l}.indexOf({i})"), ('i', "{s}.lastIndexOf({s})"), ('i', "{s}.indexOf('c')"),
    ('i', "{l}[?{i}].orValue(0)"), ('i', "quantity({q}).asInteger()"), ('i', "quantity({q}).add({i}).compareTo(quantity({q}))"),
    ('i', "semver({v}, true).minor()"), ('i', "timestamp({t}).getDate()"), ('i', "timestamp({t}).getHours('Asia/Kolkata')"),
    ('i', "duration({d}).getSeconds()"), ('i', "({b} ? {i} : {i})"), ('i', "{s}.findAll({p}).size()"), ('i', "{s}.split({s}).size()"),
    ('s', "string({f})"), ('s', "string({i})"), ('s', "({s} + {s})"), ('s', "{s}.find({p})"), ('s', "{s}.replace({s}, '_')"),
    ('s', "{s}.substring({i})"), ('s', "{s}.upperAscii()"), ('s', "{s}.trim()"), ('s', "{s}.charAt({i})"),
    ('s', "string(duration({d}))"), ('s', "string(timestamp({t}) + duration({d}))"), ('s', "'%s=%d'.format([{s}, {i}])"),
    ('s', "{l}.map(x, string(x)).join('-')"),
    ('b', "({i} < {i})"), ('b', "(dyn({i}) == dyn({f}))"), ('b', "({s} <= {s})"), ('b', "({b} || {b})"), ('b', "({b} && !{b})"),
    ('b', "{s}.matches({p})"), ('b', "({i} in {l})"), ('b', "{l}.all(x, x > {i})"), ('b', "{l}.exists(k, x, k + x == {i})"),
    ('b', "{l}.isSorted()"), ('b', "sets.contains({l}, {l})"), ('b', "isQuantity({q})"), ('b', "quantity({q}).isInteger()"),
    ('b', "(quantity({q}) == quantity({q}))"), ('b', "isSemver({v})"), ('b', "semver({v}).isLessThan(semver({v}, true))"),
    ('b', "(object.spec.?count == optional.of({i}))"), ('b', "(object.spec.?note == 'a')"),
    ('l', "{l}.filter(x, {b})"), ('l', "{l}.transformList(k, x, x - k)"), ('l', "({l} + [{i}])"),
];

fn expression(of_type: char, depth: u32) -> BoxedStrategy<String> {
    let tables = [
        INTS,
        TEXTS,
        QUANTITIES,
        VERSIONS,
        DURATIONS,
        TIMES,
        PATTERNS,
        DOUBLES,
        LISTS,
        &["true", "has(object.spec.a)"],
    ];
    let plain = select(tables["isqvdtpflb".find(of_type).unwrap()]).prop_map(str::to_owned).boxed();
    let forms: Vec<_> = FORMS.iter().filter(|(own, _)| *own == of_type && depth > 0).map(|(_, form)| *form).collect();
    if forms.is_empty() {
        return plain;
    }
    let filled = select(forms).prop_flat_map(move |form| {
        let holes: Vec<_> =
            form.split('{').skip(1).map(|rest| expression(rest.chars().next().unwrap(), depth - 1)).collect();
        holes.prop_map(move |values| {
            let mut pieces = form.split('{');
            let start = pieces.next().unwrap().to_owned();
            pieces.zip(values).fold(start, |so_far, (rest, value)| format!("{so_far}({value}){}", &rest[2..]))
        })
    });
    if depth > 1 { filled.boxed() } else { prop_oneof![3 => plain, 1 => filled].boxed() }
}

/// By each expression, its value as text, or `None` if it is refused or fails.
fn our_answers(bed: &Bed, expressions: &BTreeSet<String>, object: &str) -> BTreeMap<String, Option<String>> {
    let runbook = |(number, expression): (usize, &String)| {
        let cause = json!({"reason": "A", "when": "true", "message": expression, "evidence": [format!("'<' + {expression} + '>'")]});
        let spec = json!({"target": {"apiVersion": "example.com/v1", "kind": "Pump"}, "causes": [cause]});
        json!({"apiVersion": "unsnag.dev/v1alpha1", "kind": "Runbook", "metadata": {"name": format!("r{number}")}, "spec": spec})
    };
    let mut runbooks: Vec<_> = expressions.iter().enumerate().map(runbook).collect();
    let faults = bed.unsnag(&["validate", "-f", &bed.write("all.json", &json!(runbooks).to_string())]).out;
    runbooks.retain(|it| !faults.contains(&format!("Runbook {}:", crate::name(it))));
    let valid = bed.write("valid.json", &json!(runbooks).to_string());
    let report = bed.unsnag(&["diagnose", "-o", "json", "--runbooks", &valid, "-f", object]).json();
    let mut answers: BTreeMap<_, _> = expressions.iter().map(|it| (it.clone(), None)).collect();
    for cause in items(&report["findings"]).map(|finding| &finding["causes"][0]) {
        let value = text(&cause["evidence"][0]).strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
        *answers.get_mut(text(&cause["message"])).unwrap() = value.map(str::to_owned);
    }
    answers
}

/// Returns those that do not compile. Under `Ignore`, a check that fails with an error gives no warning.
fn warn_unless(bed: &Bed, name: &str, failure_policy: &str, mut checks: Vec<String>) -> Vec<String> {
    let rule =
        json!({"apiGroups": ["example.com"], "apiVersions": ["v1"], "resources": ["pumps"], "operations": ["CREATE"]});
    let of_kind = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let policy = |checks: &[String]| {
        let last = json!({"expression": "false", "message": format!("{name} is in force")});
        let validations: Vec<_> = [last].into_iter().chain(checks.iter().map(|it| json!({"expression": it}))).collect();
        let spec = json!({"failurePolicy": failure_policy, "matchConstraints": {"resourceRules": [rule]}, "validations": validations});
        of_kind("ValidatingAdmissionPolicy", spec)
    };
    let refusal =
        bed.api.try_create(&policy(&checks), "?dryRun=All").err().map(|it| format!("{it:?}")).unwrap_or_default();
    let mut position = 0;
    let refused = checks.extract_if(.., |_| {
        position += 1;
        refusal.contains(&format!("validations[{position}]"))
    });
    let refused = refused.collect();
    bed.api.create(policy(&checks));
    bed.api.create(of_kind(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": name, "validationActions": ["Warn"]}),
    ));
    refused
}

#[test]
fn an_expression_has_the_value_that_the_api_server_gives_it_or_fails_there_too() {
    let bed = Bed::bare(PROGRAM);
    crds::install(
        &bed.api,
        &[Crd { group: "example.com", version: "v1", kind: "Pump", scope: "Namespaced", file: None }],
    );
    let spec = json!({"count": 3, "ratio": 0.5, "note": "Zürich café", "image": "team/web:1.10", "ports": [80, 443], "none": []});
    let object = json!({"apiVersion": "example.com/v1", "kind": "Pump", "metadata": {"name": "a", "namespace": bed.namespace}, "spec": spec});
    let object = bed.write("object.json", &object.to_string());

    let (any, mut runner) =
        (select(vec!['i', 's', 'b']).prop_flat_map(|it| expression(it, 2)), TestRunner::deterministic());
    let expressions =
        (0..GENERATED).map(|_| format!("string({})", any.new_tree(&mut runner).unwrap().current())).collect();
    let (with_value, without): (Vec<_>, Vec<_>) =
        our_answers(&bed, &expressions, &object).into_iter().partition(|it| it.1.is_some());
    assert!(with_value.len() > GENERATED / 4 && without.len() > 10, "{} and {}", with_value.len(), without.len());

    // The output shows any run of spaces as one.
    let same =
        |(it, value): (String, Option<String>)| format!("{it}.findAll('[^ ]+') == {}.findAll('[^ ]+')", json!(value));
    assert_eq!(warn_unless(&bed, "same", "Fail", with_value.into_iter().map(same).collect()), [""; 0]);
    warn_unless(&bed, "fails", "Ignore", without.into_iter().map(|(it, _)| format!("size({it}) < 0")).collect());
    let warnings = find("both policies", || {
        Some(bed.kubectl(&["create", "--dry-run=server", "-f", &object]).err)
            .filter(|it| it.matches("is in force").count() == 2 || it.len() > 2000)
    });
    assert_eq!(warnings.lines().count(), 2, "{warnings}");
}
