//! unsnag finds the cluster wherever kubectl does.

use std::process::Command;

use serde_json::{Value, json};
use testbed::{Ran, condition, programs, until};

use crate::{PROGRAM, bed, observing};

#[test]
fn what_works_for_kubectl_works_here() {
    let bed = bed();
    let with = |name: &str, user: Value| {
        let mut kubeconfig = bed.kubeconfig(bed.url(), "");
        kubeconfig["users"][0]["user"] = user;
        bed.write(name, &kubeconfig.to_string())
    };
    let (good, token_file) = (bed.kubeconfig_of("admin"), bed.write("token", &format!("{}\n", bed.token("admin"))));
    let blank = bed.write("blank", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\n");
    let closed_port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (files, no_proxy) in [
        (format!("{}:{good}", bed.file("missing").display()), ""),
        (format!("{blank}:{good}"), "<local>,10.*,[x"),
        (with("from-file", json!({"tokenFile": token_file})), ""),
        (with("both", json!({"tokenFile": token_file, "token": "stale"})), ""),
    ] {
        let run = |mut command: Command, args: &[&str]| {
            command.args(args).env("KUBECONFIG", &files).env("KUBECACHEDIR", bed.file("cache"));
            Ran::of(command.env("HTTPS_PROXY", format!("http://{closed_port}")).env("NO_PROXY", no_proxy)).ok()
        };
        run(Command::new(programs::path("kubectl")), &["get", "nodes"]);
        run(Command::new(PROGRAM), &["diagnose", "-n", &bed.namespace]);
    }

    let mut two = bed.kubeconfig(bed.url(), &bed.token("admin"));
    two["contexts"] = json!([two["contexts"][0], {"name": "broken", "context": {"cluster": "none"}}]);
    let ran =
        bed.unsnag_with(&bed.write("two", &two.to_string()), &["diagnose", "--all-contexts", "-n", &bed.namespace]);
    assert!(ran.code == 2 && ran.out.contains("the cluster broken") && ran.out.contains("0 DaemonSets"), "{ran:?}");
}

#[test]
fn a_rotated_target_kubeconfig_is_taken_up() {
    let bed = bed();
    let write = |token: &str| bed.write("target", &bed.kubeconfig(bed.url(), token).to_string());
    let _operator = bed.operator(&["--target-kubeconfig", &write("expired")]);
    let policy = bed.policy("observe", observing("RolloutBlocked"));
    until("the lack to show", || condition(&bed.api.get(&policy), "Ready")["status"] == "False");
    write(&bed.token("workload"));
    until("the new token to be used", || condition(&bed.api.get(&policy), "Ready")["status"] == "True");
}

#[test]
fn a_server_that_is_its_own_authority_is_trusted_as_kubectl_trusts_it() {
    let bed = bed();
    for (server_name, is_trusted) in [("self-signed.test", true), ("other.test", false)] {
        let mut kubeconfig = bed.kubeconfig(bed.url(), &bed.token("admin"));
        kubeconfig["clusters"][0]["cluster"] = json!({"server": bed.url(), "certificate-authority": bed.file("self-signed.crt"), "tls-server-name": server_name});
        let file = bed.write("self-signed", &kubeconfig.to_string());
        let mut kubectl = Command::new(programs::path("kubectl"));
        let kubectl = Ran::of(kubectl.args(["--kubeconfig", &file, "get", "--raw", "/version"]));
        let ours = bed.unsnag_with(&file, &["diagnose", "-n", &bed.namespace]);
        assert_eq!([kubectl.code == 0, ours.code == 0], [is_trusted; 2], "{server_name}: {ours:?}");
    }
}
