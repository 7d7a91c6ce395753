//! Plimsoll as users install it: from its image, by Helm, in a cluster whose nodes run containers.
//!
//! Each test has a cluster of its own from `deploy/local`. Whether a test can run is known only at run time, which the
//! usual harness cannot report.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod cluster;
mod drains;
mod failures;
mod forecast;
mod history;
mod horizontal;
mod launcher;
mod lifecycle;
mod metrics;
mod open_groups;
mod provider;
mod purchases;
mod sizes;
mod vertical;
mod workloads;

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Completion, Trial};

fn is_whole_walk() -> bool {
    std::env::var("PLIMSOLL_WALK").is_ok_and(|form| form == "whole")
}

fn trial(name: &str, is_in_short_form: bool, test: impl AsyncFn() + Send + 'static) -> Trial {
    Trial::ignorable_test(name, move || {
        if !Command::new("docker").arg("info").output().is_ok_and(|output| output.status.success()) {
            return Ok(Completion::ignored_with("left out: it needs a Docker Engine"));
        }
        if !is_in_short_form && !is_whole_walk() {
            return Ok(Completion::ignored_with("left out of the short form: tests/run --test real_nodes"));
        }
        tokio::runtime::Runtime::new()?.block_on(test());
        Ok(Completion::Completed)
    })
}

fn main() -> ExitCode {
    macro_rules! trials {
        ($($form:ident $test:path,)*) => { vec![$(trial(stringify!($test), stringify!($form) == "short", $test)),*] };
    }
    // The longest come first, so that the others run beside them.
    let trials = trials![
        whole forecast::a_forecast_raises_the_count_of_pods_that_are_slow_to_start,
        whole failures::a_node_that_is_frozen_cut_off_or_killed_is_replaced_once,
        whole vertical::pods_are_sized_by_the_webhook_in_place_after_an_oom_kill_and_by_eviction,
        whole sizes::a_boost_a_sidecar_with_the_count_pod_level_resources_and_memory_pressure,
        whole lifecycle::it_drains_its_own_node_uninstalls_cleanly_and_upgrades_in_mid_drain,
        whole horizontal::real_load_moves_an_hpa_and_a_pod_scaler_and_nodes_are_asked_for_first,
        whole failures::cutting_off_most_nodes_removes_none,
        short open_groups::an_open_group_buys_two_sizes_survives_an_interruption_and_rolls_drifted_nodes,
        short launcher::it_keeps_the_contract_of_launchers,
        short drains::no_request_fails_while_services_move_to_a_cheaper_node,
        short purchases::pending_pods_buy_nodes_and_a_late_daemon_set_gets_its_room,
        short provider::it_keeps_the_contract_and_touches_only_its_own_containers,
    ];
    let mut arguments = Arguments::from_args();
    // A cluster's start keeps about one core busy.
    arguments.test_threads.get_or_insert(std::thread::available_parallelism().map_or(1, |cores| cores.get() + 2));
    libtest_mimic::run(&arguments, trials).exit_code()
}
