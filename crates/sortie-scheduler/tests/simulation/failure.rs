//! Budgets, winding down, retries and handlers.

use sortie_plan::HostId;
use sortie_scheduler::{Answer, Outcome, Query};

use crate::example::{FAILED, plan};

const UNREACHABLE: Outcome = Outcome::Unreachable { first_contact: true, retry: true };

#[test]
fn a_failure_is_charged_before_its_slot_is_freed() {
    plan("targets: two", "{$x, concurrency: 1}")
        .fails("x@a")
        .run()
        .starts("0: x@a")
        .ends("1: a=Failed b=Stopped");
}

#[test]
fn a_failure_is_charged_to_the_nearest_budget_alone() {
    let example =
        || plan("targets: 'web[0:2]'", "{max_failures: 1, steps: [{$x, concurrency: 1}]}");
    example().fails("x@a").run().ends("1: a=Failed; 2: b=Ok; 3: c=Ok");
    example()
        .fails("x@a x@b")
        .run()
        .ends("1: a=Failed; 2: b=Failed c=Stopped")
        .says("failed: 2, allowed: 1");
}

#[test]
fn a_failed_host_starts_nothing_more_on_any_branch() {
    let example =
        plan("targets: a", "{steps: [{$x}], on_failure: [{$undo}]}, {$y, needs: []}, {$z}");
    example.fails("x@a").takes("y@a", 1.5).run().starts("0: y@a x@a; 1: undo@a");
}

#[test]
fn an_allowed_failure_is_uncharged_and_keeps_no_slot() {
    let example = plan(
        "targets: two",
        "{allow_failure: true, steps: [{$x, concurrency: {max: 1, per: host.name}}, {$y}]}, {$z}",
    );
    example
        .fails("x@a")
        .run()
        .starts("0: x@a; 1: z@a x@b; 2: y@b; 3: z@b")
        .ends("2: a=Ok; 4: b=Ok");
}

#[test]
fn winding_down_finishes_a_limited_group_with_its_inner_slots() {
    let example =
        plan("targets: 'web[0:2]'", "{concurrency: 2, steps: [{$x}, {$y, concurrency: 1}]}");
    example
        .fails("x@a")
        .takes("x@b", 2.0)
        .run()
        .starts("0: x@a x@b; 2: y@b")
        .ends("1: a=Failed c=Stopped; 3: b=Ok");
}

#[test]
fn winding_down_lets_other_hosts_go_on_to_a_gate_and_run_always() {
    let example = plan(
        "targets: two, on_failure: [{$undo}], always: [{$tidy}]",
        "{$x}, {$y}, {$z, concurrency: 1}",
    );
    let example = example.fails("x@a").takes("x@b", 1.5).run();
    example
        .starts("0: x@a x@b; 1: undo@a; 1.5: y@b; 2: tidy@a; 2.5: tidy@b")
        .ends("3: a=Failed; 3.5: b=Stopped");
}

#[test]
fn hosts_that_the_cap_held_back_are_still_outside_the_gate() {
    let example =
        plan("targets: two, always: [{$tidy}]", "{$x}").options(|options| options.cap = Some(1));
    example.fails("x@a").run().starts("0: x@a; 1: tidy@a").ends("1: b=Stopped; 2: a=Failed");
}

#[test]
fn handlers_wait_for_the_running_tasks_and_see_the_failure() {
    let example =
        plan("targets: a, on_failure: [{$undo}], always: [{$tidy}]", "{$x}, {$y, needs: []}");
    let example = example
        .fails("x@a undo@a")
        .takes("y@a", 3.0)
        .run()
        .starts("0: x@a y@a; 3: undo@a; 4: tidy@a");
    let failure = format!("cut_short: true, failure: Some({:?})", example.task("x", "a"));
    example.says(&failure);
}

#[test]
fn retries_back_off_up_to_the_longest_delay() {
    let example =
        plan("targets: a", "{$x, retry: {attempts: 4, delay: 2s, backoff: 2, max_delay: 5s}}");
    example
        .gives("x@a", &[FAILED; 9])
        .run()
        .starts("0: x@a; 3: x@a; 8: x@a; 14: x@a")
        .ends("15: a=Failed");
}

#[test]
fn jitter_is_seeded() {
    let starts = |seed| {
        let example = plan("targets: a", "{$x, retry: {attempts: 2, delay: 10s, jitter: true}}");
        example.options(|options| options.seed = seed).fails("x@a").run().start_times()
    };
    assert_eq!(starts(1), starts(1));
    assert_ne!(starts(1), starts(2));
}

#[test]
fn a_failure_that_does_not_match_is_not_retried() {
    plan("targets: a", "{$x, retry: 3}")
        .gives("x@a", &[Outcome::Failed { retry: false }])
        .run()
        .starts("0: x@a");
    let example =
        plan("targets: a", "{id: g, retry: {attempts: 3, if: result.failed}, steps: [{$x}]}")
            .fails("x@a");
    example
        .answers("g@a", Query::Again { failed: true }, Answer::No)
        .run()
        .starts("0: x@a")
        .ends("1: a=Failed");
}

#[test]
fn a_group_runs_its_handlers_after_each_attempt_and_charges_only_the_last() {
    let example =
        plan("targets: two", "{concurrency: 1, retry: 2, steps: [{$x}], on_failure: [{$undo}]}");
    example.fails("x@a").run().starts("0: x@a; 1: undo@a; 3: x@a; 4: x@b").ends("4: a=Ok; 5: b=Ok");
}

#[test]
fn a_group_whose_until_does_not_hold_has_failed() {
    let example = plan(
        "targets: a",
        "{id: g, retry: {attempts: 2, until: result.changed}, steps: [{$x}], on_failure: [{$undo}]}",
    );
    let example = example.answers("g@a", Query::Again { failed: false }, Answer::Yes).run();
    example.starts("0: x@a; 1: undo@a; 3: x@a; 4: undo@a").ends("5: a=Failed");
}

#[test]
fn a_group_whose_handler_fails_is_not_retried() {
    let example = plan("targets: a", "{retry: 3, steps: [{$x}], on_failure: [{$undo}]}");
    example.fails("x@a undo@a").run().starts("0: x@a; 1: undo@a").ends("2: a=Failed");
}

#[test]
fn a_group_that_times_out_kills_its_tasks_but_not_its_handlers() {
    let example = plan("targets: a", "{timeout: 2s, steps: [{$x}, {$y}], on_failure: [{$undo}]}")
        .takes("x@a", 60.0);
    example
        .takes("undo@a", 5.0)
        .run()
        .starts("0: x@a; 2.01: undo@a")
        .says("TimedOut")
        .ends("7.01: a=Failed");
}

#[test]
fn a_guard_skips_a_group_with_its_handlers_and_the_host_is_ok() {
    let example = plan("targets: a", "{id: g, marker: /m, steps: [{$x}], always: [{$tidy}]}");
    example
        .answers("g@a", Query::Guard, Answer::No)
        .run()
        .starts("")
        .asks(Query::Mark, "")
        .ends("0: a=Ok");
}

#[test]
fn unknown_counts_whatever_is_allowed_and_handlers_wait_for_a_resume() {
    let example = plan(
        "targets: two, concurrency: 1, always: [{$tidy}]",
        "{$x, allow_failure: true, retry: 3}",
    );
    let example = example
        .gives("x@a", &[Outcome::Unknown])
        .run()
        .starts("0: x@a")
        .ends("1: a=Unknown b=Stopped");
    example.run().starts("0: x@a; 1: tidy@a; 2: x@b; 3: tidy@b");
}

#[test]
fn an_unreachable_host_is_retried_and_its_handlers_are_attempted() {
    let example =
        plan("targets: a, on_failure: [{$undo}]", "{$x, retry: 2}").gives("x@a", &[UNREACHABLE; 2]);
    example.run().starts("0: x@a; 2: x@a; 3: undo@a").ends("4: a=Unreachable");
}

#[test]
fn unreachable_skip_applies_at_first_contact_alone() {
    let example = plan(
        "targets: two, always: [{$tidy}]",
        "{$x, retry: 2, concurrency: {max: 1, per: host.name}}",
    );
    let example =
        example.options(|options| options.skip_unreachable = true).gives("x@a", &[UNREACHABLE]);
    example
        .gives("x@b", &[Outcome::Unreachable { first_contact: false, retry: true }; 2])
        .run()
        .ends("1: a=Skipped; 5: b=Unreachable");
}

#[test]
fn a_host_that_could_not_be_asked_for_facts_is_charged_before_anything_starts() {
    let example =
        plan("targets: two", "{$x}").options(|options| options.unreachable = vec![HostId(1)]);
    example.run().starts("").ends("0: b=Unreachable a=Stopped");
}
