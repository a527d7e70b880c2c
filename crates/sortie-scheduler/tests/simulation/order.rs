//! Order, barriers, loops, the cap and sending ahead.

use sortie_scheduler::{Answer, Effect, Outcome, Query, SchedulerEvent};

use crate::example::{FAILED, plan, plan_on};

#[test]
fn a_fast_host_never_waits_for_a_slow_one() {
    plan("targets: two", "{$x}, {$y}")
        .takes("x@a", 5.0)
        .run()
        .starts("0: x@a x@b; 1: y@b; 5: y@a")
        .ends("2: b=Ok; 6: a=Ok");
}

#[test]
fn independent_steps_overlap_on_a_host() {
    plan("targets: a", "{$x}, {$y, needs: []}, {$z, needs: [x, y]}")
        .takes("y@a", 3.0)
        .run()
        .starts("0: x@a y@a; 3: z@a");
}

#[test]
fn a_barrier_waits_for_every_host_that_can_still_arrive() {
    let example = plan("targets: 'web[0:2]', max_failures: 1", "{$x}, {$y, barrier: true}");
    example.takes("x@a", 3.0).fails("x@b").run().starts("0: x@a x@b x@c; 3: y@a y@c");
}

#[test]
fn a_barrier_stays_shut_if_the_step_failed_on_every_host_that_ran_it() {
    let example =
        plan("targets: two, max_failures: 100%", "{$x, if: host.name == 'a'}, {$y, barrier: true}");
    example
        .answers("x@b", Query::Decide, Answer::No)
        .fails("x@a")
        .run()
        .starts("0: x@a")
        .ends("1: a=Failed b=Stopped");
}

#[test]
fn a_shut_barrier_in_a_group_that_allows_failure_lets_hosts_go_on_after_the_group() {
    let example =
        plan("targets: a", "{allow_failure: true, steps: [{$m, targets: db}, {$x}]}, {$y}");
    example.fails("m@db").run().starts("0: m@db; 1: y@a").ends("1: db=Ok; 2: a=Ok");
}

#[test]
fn a_step_with_its_own_targets_stands_between_barriers_and_hosts_end_early() {
    let example = plan("targets: two", "{$x}, {$m, targets: db}, {$y}, {$z, targets: 'two[0]'}")
        .takes("x@b", 2.0)
        .run();
    example.starts("0: x@a x@b; 2: m@db; 3: y@a y@b; 4: z@a").ends("3: db=Ok; 4: b=Ok; 5: a=Ok");
}

#[test]
fn a_group_ends_only_after_its_step_on_another_host() {
    let example = plan("targets: a", "{steps: [{$x}, {$m, targets: db}], always: [{$tidy}]}, {$y}");
    example.run().starts("0: x@a; 1: m@db; 2: tidy@a; 3: y@a");
}

#[test]
fn a_step_on_another_host_is_skipped_with_its_group() {
    let example =
        plan("targets: a", "{id: g, if: host.name == 'b', steps: [{$m, targets: db}]}, {$y}");
    example
        .answers("g@a", Query::Decide, Answer::No)
        .run()
        .starts("0: y@a")
        .ends("0: db=Ok; 1: a=Ok");
}

#[test]
fn a_step_on_an_empty_group_still_orders_its_neighbours() {
    plan("targets: a", "{$x}, {$none, targets: spare}, {$m, targets: db}")
        .run()
        .starts("0: x@a; 1: m@db");
}

#[test]
fn items_run_in_order_or_some_at_once() {
    plan("targets: a", "{$x, foreach: [1, 2, 3]}").run().starts("0: x[0]@a; 1: x[1]@a; 2: x[2]@a");
    let example =
        plan("targets: two", "{foreach: [1, 2, 3], parallel: 2, concurrency: 1, steps: [{$x}]}");
    example.run().starts("0: x[0]@a x[1]@a; 1: x[2]@a; 2: x[0]@b x[1]@b; 3: x[2]@b");
}

#[test]
fn a_failed_item_ends_the_loop_unless_it_is_allowed() {
    plan("targets: a", "{$x, foreach: [1, 2, 3]}")
        .fails("x[0]@a")
        .run()
        .starts("0: x[0]@a")
        .ends("1: a=Failed");
    let example =
        plan("targets: a", "{$x, foreach: [1, 2, 3], allow_failure: true}").fails("x[0]@a").run();
    example.starts("0: x[0]@a; 1: x[1]@a; 2: x[2]@a").ends("3: a=Ok");
}

#[test]
fn retries_and_handlers_are_per_item() {
    let example =
        plan("targets: a", "{foreach: [1, 2, 3], retry: 2, steps: [{$x}], on_failure: [{$undo}]}");
    example
        .fails("x[1]@a")
        .run()
        .starts("0: x[0]@a; 1: x[1]@a; 2: undo[1]@a; 4: x[1]@a; 5: x[2]@a");
}

#[test]
fn under_the_cap_active_hosts_go_first() {
    let example = plan("targets: web", "{$x}, {$y}").options(|options| options.cap = Some(2)).run();
    example.starts("0: x@a x@b; 1: y@a y@b; 2: x@c x@d; 3: y@c y@d");
}

#[test]
fn waiting_for_a_retry_takes_no_place_under_the_cap() {
    let example = plan("targets: two", "{$x, retry: {attempts: 2, delay: 5s}}")
        .options(|options| options.cap = Some(1));
    example.fails("x@a").run().starts("0: x@a; 1: x@b; 6: x@a");
}

#[test]
fn the_cap_is_64_or_the_largest_concurrency() {
    for (step, expected) in [("{$x}", 64), ("{$x, concurrency: 80}", 80)] {
        let starts = plan_on("h[1:100]", "targets: all", step).run().start_times();
        assert_eq!(starts.split(';').next().unwrap().matches('@').count(), expected);
    }
}

#[test]
fn plain_steps_are_sent_ahead_until_one_fails() {
    let example = plan("targets: a", "{$w}, {$x, retry: 2}, {$y}, {$z}, {$gated, concurrency: 1}");
    let example =
        example.options(|options| options.max_ahead = 2).gives("x@a", &[FAILED, Outcome::Ok]).run();
    let sent = example.timeline(|effect, name| match effect {
        Effect::Start { task, followers, queued, .. } => {
            Some(format!("{}{}+{}", if *queued { "^" } else { "" }, name(task), followers.len()))
        }
        _ => None,
    });
    assert_eq!(sent, "0: w@a+2; 1: ^x@a+2; 3: x@a+2; 4: ^y@a+1; 5: ^z@a+0; 6: gated@a+0");
}

/// This test would take far too long if each input scanned all hosts.
#[test]
fn ten_thousand_hosts_pass_every_kind_of_gate() {
    let steps = "{$x}, {$y, barrier: true, concurrency: {max: 1, per: host.name}}, {$z, batches: 10%, concurrency: 5}";
    let example = plan_on("h[1:10000]", "targets: all", steps).run();
    assert_eq!(
        example
            .world
            .events()
            .filter(|event| matches!(event, SchedulerEvent::Started { .. }))
            .count(),
        30_000
    );
}
