//! What a user of kubectl or of Cluster Autoscaler expects of the command line.

use std::net::TcpListener;

use super::*;

#[test]
fn run_wants_the_cloud_named() {
    plimsoll("run").fails(2, &["--cloud-provider"]);
    plimsoll("--v=4 --logtostderr=true").fails(2, &["--cloud-provider"]);
}

#[test]
fn without_a_cluster_the_message_says_what_to_do() {
    plimsoll("plan").fails(1, &["KUBECONFIG", "-f"]);
    plimsoll("doctor --kubeconfig missing").fails(1, &["kubeconfig missing"]);
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "users:\n- name: me\n  user: hunter2\n").unwrap();
    let outcome = plimsoll(&format!("plan --kubeconfig {}", file.path().display()));
    assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    outcome.fails(1, &["cannot be parsed at line 3"]);
}

#[test]
fn the_context_chooses_the_server_and_an_unreachable_one_is_named() {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [first, second] = listeners.each_ref().map(|listener| format!("http://{}", listener.local_addr().unwrap()));
    for listener in listeners {
        // It hangs up on every caller.
        std::thread::spawn(move || listener.incoming().for_each(drop));
    }
    let config = json!({
        "current-context": "first",
        "clusters": [{"name": "first", "cluster": {"server": first}}, {"name": "second", "cluster": {"server": second}}],
        "contexts": (["first", "second"].map(|name| json!({"name": name, "context": {"cluster": name, "user": "me"}}))),
        "users": [{"name": "me", "user": {"token": "hunter2"}}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let lines = [
        ("plan", &first),
        ("--context second plan", &second),
        ("doctor --context=second", &second),
        ("cleanup", &first),
        ("run --cloud-provider=fake --address=127.0.0.1:0", &first),
    ];
    for (line, server) in lines {
        let output = command(line).env("KUBECONFIG", file.path()).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}: {stderr}");
        assert_holds(&stderr, &["cannot reach the Kubernetes API server", server]);
        assert!(!stderr.contains("hunter2"));
    }
    plimsoll(&format!("plan --kubeconfig {} --context secnod", file.path().display())).fails(1, &["first, second"]);
}

#[test]
fn a_closed_pipe_is_a_normal_end() {
    let lines = [format!("plan {CLUSTER}"), format!("plan {CLUSTER} -o json"), format!("snapshot {CLUSTER}")];
    for line in lines.iter().map(String::as_str).chain(["crds", "completion bash", "--help"]) {
        let (_, closed) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        let output = command(line).stdout(closed).output().unwrap();
        assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), &[][..]), "{line}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = plimsoll("completion bash").text();
    let ask = "complete_words() { COMP_WORDS=(\"$@\"); COMP_CWORD=$(($# - 1)); _plimsoll plimsoll \"${!#}\" \"${@: -2:1}\"; echo \"${COMPREPLY[@]}\"; }
        complete_words plimsoll expl; complete_words plimsoll plan --sett";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script + ask).unwrap();
    let output = Command::new("bash").arg(file.path()).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "explain\n--settle\n");
}

#[test]
fn the_chart_has_the_crds_of_the_binary() {
    let shipped = std::fs::read_to_string(root().join("deploy/helm/plimsoll/files/crds.yaml")).unwrap();
    assert!(shipped == plimsoll("crds").text(), "run: plimsoll crds > deploy/helm/plimsoll/files/crds.yaml");
}

#[test]
fn no_text_splits_a_line_of_the_log() {
    let mut run = command("run --cloud-provider=fake --enable-inter-pod-affinity-hostname-fast-path --kubeconfig");
    let log = String::from_utf8(run.arg("missing\nINFO forged\r\u{2028}").output().unwrap().stderr).unwrap();
    assert_holds(&log, &["fast-path has no effect", r"missing\u000aINFO forged\u000d\u2028"]);
    assert_eq!(log.lines().count(), 3, "{log}");
}

#[test]
fn flags_that_name_a_clouds_groups_are_warned_of_beside_files() {
    for command in ["plan", "explain node/general-1", "simulate"] {
        let outcome =
            plimsoll(&format!("{command} {CLUSTER} --nodes=0:1:general --node-group-auto-discovery=asg:tag=a"));
        assert_holds(&outcome.stderr, &["--nodes has no effect", "--node-group-auto-discovery has no effect"]);
        outcome.text();
    }
}

#[test]
fn a_simulation_accepts_the_flags_of_the_outside_and_does_not_list_them() {
    for command in ["demo", "simulate"] {
        let help = plimsoll(&format!("{command} --help")).text();
        assert_holds(&help, &["--consolidation", "--hpa"]);
        for flag in ["--kubeconfig", "--cloud-provider", "--prometheus-url", "--webhook-url", "--leader-elect"] {
            assert!(!help.contains(flag), "{command} lists {flag}");
        }
    }
    plimsoll(&format!("simulate {GROUPS} --kubeconfig=missing --cloud-provider=fake")).text();
}
