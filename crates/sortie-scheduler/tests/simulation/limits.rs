//! Windows, batches, `busy`, locks and splay.

use sortie_scheduler::{Answer, Key, Query};

use crate::example::{BUSY, Example, plan};

fn busy_during(example: Example, task: &str, times: std::ops::Range<f64>) -> Example {
    let busy = Answer::Busy { keys: vec![Key(0)] };
    example.replies(task, BUSY, move |now| {
        (0.0, if times.contains(&now) { busy.clone() } else { Answer::No })
    })
}

#[test]
fn a_window_slides() {
    plan("targets: web", "{$x, concurrency: 50%}")
        .takes("x@a", 5.0)
        .run()
        .starts("0: x@a x@b; 1: x@c; 2: x@d");
}

#[test]
fn a_slot_is_held_to_the_end_of_always() {
    plan("targets: two", "{concurrency: 1, steps: [{$x}], always: [{$y}]}")
        .run()
        .starts("0: x@a; 1: y@a; 2: x@b; 3: y@b");
}

#[test]
fn a_host_keeps_its_place_in_line_while_its_if_is_evaluated() {
    let slow = |_| (3.0, Answer::Run { items: Vec::new(), keys: Vec::new() });
    let example = plan("targets: 'web[0:2]'", "{$x, if: host.name != '', concurrency: 2}").replies(
        "x@a",
        Query::Decide,
        slow,
    );
    example.takes("x@b", 9.0).run().starts("0: x@b; 3: x@a; 4: x@c");
}

#[test]
fn per_limits_count_by_key() {
    plan("targets: web", "{$x, concurrency: {max: 1, per: host.name}}")
        .run()
        .starts("0: x@a x@c; 1: x@b x@d");
}

#[test]
fn a_per_percentage_is_of_the_hosts_with_that_key() {
    plan("targets: web", "{$x, concurrency: {max: 50%, per: host.name}}")
        .run()
        .starts("0: x@a x@c; 1: x@b x@d");
}

#[test]
fn a_failed_host_keeps_its_per_slot_and_nothing_waits_for_those_it_stops() {
    let example = plan(
        "targets: web, max_failures: 1",
        "{$x, concurrency: {max: 1, per: host.name}}, {$y, barrier: true}",
    );
    example
        .fails("x@a")
        .run()
        .starts("0: x@a x@c; 1: x@d; 2: y@d y@c")
        .ends("1: a=Failed b=Stopped; 3: d=Ok c=Ok");
}

#[test]
fn a_per_slot_is_kept_through_the_retry_of_a_group() {
    let example =
        plan("targets: two", "{retry: 2, steps: [{$x, concurrency: {max: 1, per: host.name}}]}");
    example.fails("x@a").run().starts("0: x@a; 2: x@a; 3: x@b");
}

#[test]
fn a_batch_ends_before_the_next_starts_after_a_pause() {
    let example =
        plan("targets: web", "{$x, batches: [1, 50%], pause: 10s}").takes("x@b", 3.0).run();
    example.starts("0: x@a; 11: x@b x@c; 24: x@d").says("number: 3, of: 3");
}

#[test]
fn batches_are_cut_from_the_hosts_that_run_the_step() {
    let example = plan(
        "targets: web, max_failures: 1",
        "{$w}, {$x, if: host.name != 'b', batches: [1, 100%]}",
    );
    example
        .fails("w@a")
        .answers("x@b", Query::Decide, Answer::No)
        .run()
        .starts("0: w@a w@b w@c w@d; 1: x@c; 2: x@d");
}

#[test]
fn a_batch_that_fails_everywhere_winds_the_run_down_within_the_budget() {
    let example = plan("targets: two, max_failures: 100%", "{$x, batches: 1}").fails("x@a").run();
    example.starts("0: x@a").says("BatchFailed").ends("1: a=Failed b=Stopped");
}

#[test]
fn a_busy_host_is_not_started_and_uses_up_a_slot() {
    let example = plan("targets: 'web[0:2]'", "{$x, concurrency: 2, busy: 'false'}");
    busy_during(example, "x@a", 0.0..3.5)
        .run()
        .starts("0: x@b; 1: x@c; 4: x@a")
        .says("reason: Busy");
}

#[test]
fn busy_is_asked_afresh_before_each_grant_also_of_hosts_that_are_done() {
    let example = plan("targets: two", "{$x, concurrency: 1, busy: 'false'}").takes("x@a", 0.25);
    let example = busy_during(example, "x@a", 0.1..1.5).run().starts("0: x@a; 2: x@b");
    example.asks(BUSY, "0: x@a x@b; 0.25: x@a; 1: x@a x@b; 2: x@a x@b").ends("3: a=Ok b=Ok");
}

#[test]
fn answers_that_a_slow_host_made_old_are_asked_for_again() {
    let example = plan("targets: two", "{$x, concurrency: 1, busy: 'false'}");
    let example =
        example.replies("x@b", BUSY, |now| (if now == 0.0 { 10.0 } else { 0.0 }, Answer::No));
    busy_during(example, "x@a", 5.0..10.5).run().starts("11: x@a; 12: x@b");
}

#[test]
fn nothing_starts_until_a_host_on_its_way_can_say_whether_it_is_busy() {
    let example =
        plan("targets: two", "{$w}, {$x, concurrency: 2, busy: 'false'}").takes("w@b", 2.5);
    let example = example
        .replies("x@b", BUSY, |now| (0.0, if now < 2.5 { Answer::Failed } else { Answer::No }));
    example.run().starts("0: w@a w@b; 2.5: x@b x@a");
}

#[test]
fn a_broken_busy_command_fails_its_host() {
    let example = plan("targets: two, max_failures: 1", "{$x, concurrency: 1, busy: 'false'}");
    example.answers("x@a", BUSY, Answer::Failed).run().starts("0: x@b").ends("1: a=Failed b=Ok");
}

#[test]
fn patience_runs_out_for_others_work_but_not_behind_our_own() {
    let example = plan(
        "targets: 'web[0:2]', max_failures: 1",
        "{$x, concurrency: 2, busy: 'false', patience: 3s}",
    );
    let example = busy_during(example, "x@a", 0.0..99.0).takes("x@b", 10.0).run();
    example.starts("0: x@b; 10: x@c").says("BusyTooLong").ends("11: a=Failed b=Ok c=Ok");
}

#[test]
fn a_lock_is_polled_after_the_slot_and_before_the_guards() {
    let example = plan("targets: a", "{id: g, lock: l, marker: /m, steps: [{$x, lock: l}]}");
    let example = example
        .replies("g@a", Query::Lock, |now| (0.0, if now < 2.0 { Answer::No } else { Answer::Yes }))
        .run();
    let example = example.asks(Query::Lock, "0: g@a; 1: g@a; 2: g@a").asks(Query::Guard, "2: g@a");
    example.starts("2: x@a").asks(Query::Mark, "3: g@a").says("Unlock");
}

#[test]
fn patience_runs_out_for_a_lock() {
    let example = plan("targets: a", "{$x, lock: l, patience: 2500ms}").answers(
        "x@a",
        Query::Lock,
        Answer::No,
    );
    example.run().starts("").says("LockedTooLong").ends("2.5: a=Failed");
}

#[test]
fn splay_is_a_stable_share_per_host() {
    let example = || plan("targets: web", "{$x, splay: 60s}");
    let starts = example().run().start_times();
    let times: Vec<f64> =
        starts.split("; ").map(|start| start.split(':').next().unwrap().parse().unwrap()).collect();
    assert!(times.len() == 4 && times.iter().all(|&time| time < 60.0), "{starts}");
    example().options(|options| options.seed = 7).run().starts(&starts);
    example().options(|options| options.no_splay = true).run().starts("0: x@a x@b x@c x@d");
}

#[test]
fn a_dry_run_skips_waits_retries_and_markers() {
    let group = "{batches: 1, pause: 9s, splay: 9s, concurrency: 1, busy: 'false', lock: l, marker: /m, steps: [{$x, retry: 3}]}";
    let example =
        plan("targets: two", group).options(|options| options.dry_run = true).fails("x@b").run();
    example.starts("0: x@a; 1: x@b").asks(BUSY, "").asks(Query::Lock, "").asks(Query::Mark, "");
}

#[test]
fn a_share_is_rounded_down_to_at_least_one_host() {
    let starts =
        |limit: &str| plan("targets: web", &format!("{{$x, {limit}}}")).run().start_times();
    for key in ["concurrency", "batches"] {
        assert_eq!(starts(&format!("{key}: 74%")), "0: x@a x@b; 1: x@c x@d");
        assert_eq!(starts(&format!("{key}: 1%")), "0: x@a; 1: x@b; 2: x@c; 3: x@d");
    }
    plan("targets: web, max_failures: 49%", "{$x, concurrency: 1}")
        .fails("x@a x@b")
        .run()
        .starts("0: x@a; 1: x@b");
}

#[test]
fn a_larger_cap_loosens_no_written_limit() {
    plan("targets: two", "{$x, concurrency: 1}")
        .options(|options| options.cap = Some(100))
        .run()
        .starts("0: x@a; 1: x@b");
}

#[test]
fn patience_is_half_an_hour_by_default() {
    plan("targets: a", "{$x, lock: l}")
        .answers("x@a", Query::Lock, Answer::No)
        .run()
        .ends("1800: a=Failed");
}

#[test]
fn a_poll_that_was_sent_too_early_does_not_fail_the_host_that_arrives_before_its_answer() {
    for early in [Answer::Failed, Answer::Unreachable { first_contact: false }] {
        let example =
            plan("targets: two", "{$w}, {$x, concurrency: 2, busy: 'false'}").takes("w@b", 1.25);
        let example = example.replies("x@b", BUSY, move |now| {
            if now < 1.25 { (0.5, early.clone()) } else { (0.0, Answer::No) }
        });
        example.run().ends("2.5: b=Ok a=Ok");
    }
}
