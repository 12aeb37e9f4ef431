//! What keeps a successor from starting holds both actions, and what only looks like it holds neither.

use serde_json::json;

use super::*;
use crate::{cluster::ApiError, testing::Admission};

const NO_ROOM: &str = "Unsafe InsufficientResources";
const UNPROVEN: &str = "Unsafe UnprovenChange";
const OVER_QUOTA: &str = "Unsafe QuotaExceeded";
const UNPLACED: &str = "Unsafe NoMatchingNode";

fn asks(cpu: &str) -> String {
    format!("containers: [{{name: agent, image: 'r.example/agent:new', resources: {{requests: {{cpu: {cpu}}}}}}}]")
}

/// Another workload's pod. Without a `nodeName` it is Pending.
fn other(name: &str, spec: &str) -> String {
    format!("Pod/{name} {{metadata: {{labels: {{app: db}}}}, spec: {{{spec}}}}};")
}

#[test]
#[rustfmt::skip]
fn a_change_that_no_check_covers_holds_the_plan_until_it_is_waived() {
    let sysctl = "securityContext: {sysctls: [{name: net.core.somaxconn, value: '1024'}]}";
    let gate = "schedulingGates: [{name: quota}]";
    let annotated = |key: &str| format!("{SET} {{spec: {{template: {{metadata: {{annotations: {{{key}: a}}}}}}}}}};");
    for (edits, field) in [
        (template("futureField: true"), Some("futureField")),
        (template(sysctl), Some("securityContext.sysctls")),
        (template("schedulerName: other"), Some("schedulerName")),
        (template("volumes: [{name: v, nfs: {server: a}}]"), Some("volumes[v].nfs")),
        (template("volumes: [{name: v, hostPath: {path: /a, type: Socket}}]"), Some("volumes[v].hostPath")),
        (annotated("k8s.v1.cni.cncf.io/networks"), Some("metadata.annotations[k8s.v1.cni.cncf.io/networks]")),
        (template(gate) + &formerly(gate), Some("schedulingGates")),
        (template(sysctl) + &formerly(sysctl), None),
        (template("futureField: true") + &formerly("futureField: true"), None),
        (formerly(sysctl), None),
        (annotated("checksum/config"), None),
        (container("args: [--fast], env: [{name: A, value: b}]"), None),
        (template("terminationGracePeriodSeconds: 5, volumes: [{name: v, emptyDir: {}}]"), None),
    ] {
        let world = world(&edits);
        assert_eq!(outcome(&world, ""), field.map_or("goes", |_| UNPROVEN), "{edits}");
        let Some(field) = field else { continue };
        let mut repair = world.clone().repair(ReplacePods, "rollout: {waive: [Probe, Room]}");
        assert_eq!(repair.run(), UNPROVEN, "{edits}");
        assert!(repair.status().message.ends_with(field), "{}", repair.status().message);
        assert_eq!(outcome(&world, "rollout: {waive: [UnprovenChange]}"), "goes", "{edits}");
    }
}

#[test]
fn a_record_lists_changes_and_waivers_and_no_environment_value() {
    let repair = begun(ReplacePods, &container("env: [{name: PIN, value: hunter2}]"), "rollout: {waive: [Room]}");
    let status = repair.status();
    assert_eq!(
        status.plan.as_ref().unwrap().changes,
        ["containers[agent].env[PIN].value: shows in the soak", "containers[agent].image: to prove with Probe"]
    );
    assert_eq!(status.unchecked, ["Room: this check is waived"]);
    assert!(!json!(status).to_string().contains("hunter2"));
}

#[test]
#[rustfmt::skip]
fn the_pod_that_admission_returns_is_the_one_that_is_judged() {
    fn set(field: &mut serde_json::Value, value: serde_json::Value) -> Result<(), &'static str> {
        *field = value;
        Ok(())
    }
    let rows: [(Admission, &str); 7] = [
        (|pod| set(&mut pod["spec"]["containers"][0]["resources"], json!({"requests": {"cpu": 3}})), NO_ROOM),
        (|pod| set(&mut pod["spec"]["containers"][0]["resources"], json!({"requests": {"cpu": 2}})), "goes"),
        (|pod| set(&mut pod["spec"]["overhead"], json!({"cpu": 3})), NO_ROOM),
        (|pod| set(&mut pod["spec"]["nodeSelector"], json!({"sandbox": "yes"})), UNPLACED),
        (|pod| set(&mut pod["spec"]["volumes"], json!([{"name": "v", "secret": {"secretName": "a"}}])), "Unsafe MissingReference"),
        (|pod| set(&mut pod["spec"]["volumes"], json!([{"name": "v", "csi": {"driver": "a"}}])), UNPROVEN),
        (|pod| set(&mut pod["spec"]["containers"][0]["imagePullPolicy"], json!("Always")),
         "probe node-0, probe node-1, probe node-2, checking | probe node-0, checking"),
    ];
    for (index, (admission, expected)) in rows.into_iter().enumerate() {
        assert_eq!(outcome(&world("").admitting(admission), ""), expected, "row {index}");
    }
}

#[test]
#[rustfmt::skip]
fn a_pod_that_the_kubelet_or_the_scheduler_would_turn_down_is_held() {
    let spread = |when: &str| template(&format!("topologySpreadConstraints: [{{topologyKey: zone, whenUnsatisfiable: {when}}}]"));
    for (edits, expected) in [
        (template("securityContext: {runAsNonRoot: true, runAsUser: 0}"), "Unsafe ContainerConfigInvalid"),
        (template("securityContext: {runAsNonRoot: true, runAsUser: 1}"), "goes"),
        (template("os: {name: windows}"), UNPLACED),
        (template("os: {name: linux}"), "goes"),
        (spread("DoNotSchedule"), UNPLACED),
        (spread("DoNotSchedule") + "Node/* {metadata: {labels: {zone: a}}}", "goes"),
        (spread("ScheduleAnyway"), "goes"),
        (template("resourceClaims: [{name: gpu, resourceClaimName: absent}]"), "Unsafe MissingReference UnprovenChange"),
    ] {
        assert_eq!(outcome(&world(&edits), ""), expected, "{edits}");
    }
}

#[test]
#[rustfmt::skip]
fn a_quota_counts_only_the_pods_in_its_scope() {
    let class = |test: &str| format!("scopeSelector: {{matchExpressions: [{{scopeName: PriorityClass, {test}}}]}}");
    let (high, grown) = (template("priorityClassName: high") + "PriorityClass/high {};", template(&asks("100m")));
    let was_high = high.clone() + &formerly("priorityClassName: high");
    for (scope, edits, expected) in [
        (String::new(), &*high, "goes"),
        (class("operator: In, values: [high]"), &high, OVER_QUOTA),
        (class("operator: In, values: [high]"), &was_high, "goes"),
        (class("operator: In, values: [low]"), &high, "goes"),
        (class("operator: NotIn, values: [high]"), &high, "goes"),
        (class("operator: Exists"), &high, OVER_QUOTA),
        (class("operator: DoesNotExist"), &formerly("priorityClassName: high"), OVER_QUOTA),
        ("scopes: [NotBestEffort]".to_owned(), &grown, OVER_QUOTA),
        ("scopes: [NotBestEffort]".to_owned(), "", "goes"),
        ("scopes: [BestEffort]".to_owned(), &grown, "goes"),
        ("scopes: [BestEffort]".to_owned(), &formerly(&asks("100m")), OVER_QUOTA),
        ("scopes: [Terminating]".to_owned(), &grown, "goes"),
        ("scopes: [NotBestEffort, Terminating]".to_owned(), &grown, "goes"),
        ("scopes: [FutureScope]".to_owned(), "", OVER_QUOTA),
    ] {
        // It has room for two of the three.
        let quota = format!("ResourceQuota/q {{spec: {{{scope}}}, status: {{hard: {{pods: 5}}, used: {{pods: 3}}}}}};");
        assert_eq!(outcome(&world(&(quota + edits)), ""), expected, "{scope}: {edits}");
    }
}

#[test]
#[rustfmt::skip]
fn the_share_that_an_old_pod_frees_is_not_kept_for_its_successor() {
    let quota = |hard| format!("ResourceQuota/q {{status: {{hard: {{pods: {hard}}}, used: {{pods: 3}}}}}};");
    let rival = |clock, quota| warning("ReplicaSet/web", clock, "FailedCreate", &format!("exceeded quota: {quota}, requested: pods=1"));
    for (edits, expected) in [
        (quota(3) + &rival("09:55:00", "q"), OVER_QUOTA),
        (quota(4) + &rival("09:55:00", "q"), "goes"),
        (quota(3) + &rival("09:00:00", "q"), "goes"),
        (quota(3) + &rival("09:55:00", "q2"), "goes"),
        (quota(2), OVER_QUOTA),
    ] {
        assert_eq!(outcome(&world(&edits), ""), expected, "{edits}");
    }
}

#[test]
#[rustfmt::skip]
fn room_is_counted_as_the_scheduler_does() {
    let beside = |cpu| other("db", &format!("nodeName: node-2, {}", asks(cpu)));
    let resized = "Pod/db {status: {containerStatuses: [{name: agent, allocatedResources: {cpu: 1500m}}]}}";
    for (edits, expected) in [
        (template(&asks("1")) + &beside("1"), "goes"),
        (template(&asks("1")) + &beside("1001m"), NO_ROOM),
        (template(&asks("1")) + &beside("2") + "Pod/db {status: {phase: Succeeded}}", "goes"),
        (template(&asks("1")) + &beside("1") + resized, NO_ROOM),
        (template(&format!("resources: {{limits: {{cpu: 8}}}}, {}", asks("1"))), "goes"),
        (template("resources: {requests: {cpu: 8}}"), NO_ROOM),
        (container("resources: {limits: {example.com/gpu: 1}}"), NO_ROOM),
        // The node is overfull already, so even an unchanged pod would not get back in.
        (template(&asks("1")) + &formerly(&asks("1")) + &beside("1500m"), NO_ROOM),
    ] {
        assert_eq!(outcome(&world(&edits), ""), expected, "{edits}");
        assert_eq!(outcome(&world(&edits), "rollout: {waive: [Room]}"), "goes", "{edits}");
    }
}

#[test]
#[rustfmt::skip]
fn a_pending_pod_that_would_take_the_freed_room_holds_the_repair() {
    let full = template(&asks("1500m")) + &formerly(&asks("1500m"));
    let pending = |cpu, fields: &str| other("db", &format!("{}, {fields}", asks(cpu)));
    let slots = |pods: u32| format!("Node/* {{status: {{allocatable: {{pods: {pods}}}}}}};");
    for (edits, expected) in [
        (pending("1", ""), NO_ROOM),
        (pending("1", "priority: 5"), NO_ROOM),
        (pending("0", "") + &slots(1), NO_ROOM),
        (pending("1", "priority: -5") + &template("preemptionPolicy: Never"), NO_ROOM),
        (pending("1", "priority: -5"), "goes"),
        (pending("0", "") + &slots(2), "goes"),
        (pending("3", ""), "goes"),
        (pending("500m", ""), "goes"),
        (pending("1", "nodeSelector: {pool: other}"), "goes"),
        (pending("1", "schedulingGates: [{name: later}]"), "goes"),
        (pending("1", "") + "Pod/db {metadata: {deletionTimestamp: 09:59:00}}", "goes"),
        (pending("1", "") + &template("tolerations: [{operator: Exists}]") + "Node/* " + TAINTED, "goes"),
    ] {
        assert_eq!(outcome(&world(&full).with(&edits), ""), expected, "{edits}");
    }
}

#[test]
#[rustfmt::skip]
fn host_ports_clash_only_on_one_address_and_protocol() {
    let clash = "Unsafe HostPortConflict";
    for (own, held, expected) in [
        ("", "hostPort: 80", clash),
        ("", "hostPort: 80, hostIP: 10.0.0.1", clash),
        ("hostIP: 10.0.0.1", "hostPort: 80, hostIP: 0.0.0.0", clash),
        ("hostIP: 10.0.0.1", "hostPort: 80, hostIP: 10.0.0.1", clash),
        ("protocol: TCP", "hostPort: 80", clash),
        ("hostIP: 10.0.0.1", "hostPort: 80, hostIP: 10.0.0.2", "goes"),
        ("protocol: UDP", "hostPort: 80", "goes"),
        ("", "hostPort: 81", "goes"),
        ("", "containerPort: 80", "goes"),
    ] {
        let holder = other("db", &format!("nodeName: node-2, containers: [{{ports: [{{{held}}}]}}]"));
        let edits = container(&format!("ports: [{{containerPort: 80, {own}}}]")) + &holder;
        assert_eq!(outcome(&world(&edits), ""), expected, "{own} beside {held}");
    }
    let same = "containers: [{name: agent, image: 'r.example/agent:new', ports: [{containerPort: 80}]}]";
    assert_eq!(outcome(&world(&(template(same) + &formerly(same))), ""), "goes", "the old pod frees its own");
}

#[test]
#[rustfmt::skip]
fn required_affinity_between_pods_is_applied_in_both_directions() {
    const HOST: &str = "topologyKey: kubernetes.io/hostname";
    let rule = |kind: &str, app: &str, fields: &str| {
        let term = format!("{{labelSelector: {{matchLabels: {{app: {app}}}}}, {fields}}}");
        format!("affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
    };
    let (shuns, seeks) = (|app, fields| rule("podAntiAffinity", app, fields), |app, fields| rule("podAffinity", app, fields));
    let db = |node: usize| other("db", &format!("nodeName: node-{node}"));
    let elsewhere = db(2) + "Pod/db {metadata: {namespace: data}};";
    // The fourth node runs no pod of the DaemonSet.
    let label = |node| format!("Node/node-{node} {{metadata: {{labels: {{kubernetes.io/hostname: n{node}, zone: a}}}}}};");
    let nodes = node(3) + "Node/node-3 " + TAINTED + ";" + &(0..4).map(label).collect::<String>();
    let (in_data, in_any) = (format!("{HOST}, namespaces: [data]"), format!("{HOST}, namespaceSelector: {{}}"));
    let in_some = format!("{HOST}, namespaceSelector: {{matchLabels: {{team: a}}}}");
    for (edits, expected) in [
        (template(&shuns("db", HOST)) + &db(2), UNPLACED),
        (template(&shuns("db", HOST)) + &db(3), "goes"),
        (template(&shuns("db", HOST)) + &db(2) + "Pod/db {status: {phase: Failed}}", "goes"),
        (template(&shuns("web", HOST)) + &db(2), "goes"),
        (template(&shuns("agent", HOST)), "goes"),
        (template(&shuns("agent", "topologyKey: zone")), UNPLACED),
        (template(&shuns("db", "topologyKey: zone")) + &db(3), UNPLACED),
        (template(&shuns("db", "topologyKey: rack")) + &db(2), "goes"),
        (template(&shuns("db", HOST)) + &elsewhere, "goes"),
        (template(&shuns("db", &in_data)) + &elsewhere, UNPLACED),
        (template(&shuns("db", &in_any)) + &elsewhere, UNPLACED),
        (template(&shuns("db", &in_some)) + &elsewhere, UNPLACED),
        (db(2) + &other("db", &shuns("agent", HOST)), UNPLACED),
        (db(2) + &other("db", &shuns("web", HOST)), "goes"),
        (other("db", &shuns("agent", HOST)), NO_ROOM),
        (template(&seeks("db", HOST)) + &db(2), UNPLACED),
        (template(&seeks("db", "topologyKey: zone")) + &db(3), "goes"),
    ] {
        assert_eq!(outcome(&world(&nodes).with(&edits), ""), expected, "{edits}");
    }
}

#[test]
#[rustfmt::skip]
fn a_check_that_may_not_read_its_evidence_proves_no_change() {
    let secret = "volumes: [{name: v, secret: {secretName: login}}]";
    for (edits, expected) in [
        (template(secret), UNPROVEN),
        (template(secret) + &formerly(secret), "create Lease, evict old-0, running"),
    ] {
        let mut repair = world(&edits).failing("get secrets", ApiError::Forbidden("no".into())).repair(ReplacePods, "");
        assert_eq!(repair.run(), expected, "{edits}");
        assert!(repair.status().unchecked[0].contains("the Secret login"), "{:?}", repair.status().unchecked);
    }
}

#[test]
#[rustfmt::skip]
fn a_storage_driver_is_held_by_its_shape_unless_it_is_known_or_allowed() {
    let driver = |name: &str| {
        let mounts = "volumeMounts: [{name: pods, mountPath: /pods, mountPropagation: Bidirectional}]";
        let spec = format!(
            "containers: [{{name: agent, image: 'r.example/agent:new', {mounts}}}], volumes: [
               {{name: pods, hostPath: {{path: /var/lib/kubelet/pods}}}},
               {{name: socket, hostPath: {{path: /var/lib/kubelet/plugins/{name}}}}}]"
        );
        world(&(template(&spec) + &formerly(&spec)))
    };
    let (fuse, block) = (driver("s3.csi.example.com"), driver("csi.vsphere.vmware.com"));
    assert_eq!([fuse.diagnosis(), block.diagnosis()], ["DeliberateOnDelete OnDeleteStrategy", "OnDeleteStrategy"]);
    assert_eq!([outcome(&fuse, ""), outcome(&block, "")], ["Unsafe DeliberateOnDelete", "goes"]);
    assert_eq!(outcome(&fuse, "rollout: {waive: [Probe, Room, UnprovenChange]}"), "Unsafe DeliberateOnDelete");
    assert_eq!(outcome(&fuse, "rollout: {allowDeliberate: [ns/agent]}"), "goes");
}

#[test]
fn a_next_node_that_has_lost_its_room_holds_the_repair_and_it_comes_to_rest() {
    let crowded: String =
        (1..3).map(|it| other(&format!("db-{it}"), &format!("nodeName: node-{it}, {}", asks("2")))).collect();
    for needs_probes in [false, true] {
        let stall = if needs_probes { on_delete(Problem::OnDeleteRolloutStalled) } else { world("") };
        let mut repair = stall.with(&template(&asks("1"))).repair(ReplacePods, "rollout: {soak: 0s}");
        let mut after = |edits: &str| match repair.after(edits) {
            run if run.ends_with("checking") => repair.after(crate::testing::daemon_set::PULLED),
            run => run,
        };
        assert!(after("").ends_with("evict old-0, verifying"));
        let run = after(&(pod("new", 0, "10:00:00") + &crowded));
        assert!(run.ends_with(NO_ROOM) && !run.contains("evict"), "{needs_probes}: {run}");
        // No claim and no probe is sent again and again.
        assert_eq!(repair.at("10:00:20").run(), NO_ROOM, "{needs_probes}");
    }
}
