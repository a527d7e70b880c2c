//! What a resume keeps, reattaches to, reruns and restarts.

use sortie_scheduler::{Answer, Options, Outcome, Outlook, Query, Stop};

use crate::example::{FAILED, plan};

fn unattended(options: &mut Options) {
    options.keep_failures = true;
}

#[test]
fn finished_tasks_items_and_allowed_failures_are_kept() {
    let example = plan("targets: a", "{$w, allow_failure: true}, {$x, foreach: [1, 2, 3]}")
        .fails("w@a x[1]@a")
        .run();
    example.run().starts("0: x[1]@a; 1: x[2]@a").ends("2: a=Ok").run().starts("").ends("0: a=Ok");
}

#[test]
fn failed_tasks_get_fresh_retries_and_their_attempts_count_on() {
    let example = plan("targets: a", "{$x, retry: 2}").gives("x@a", &[FAILED; 3]).run();
    example.run().starts("0: x@a; 2: x@a").says("attempt: 4").ends("3: a=Ok");
}

#[test]
fn a_running_task_is_reattached_to_whatever_its_if_now_says() {
    let example =
        plan("targets: two", "{$x, if: host.name != '', concurrency: {max: 1, per: host.name}}")
            .takes("x@a", 5.0);
    example.crash(1.0).answers("x@a", Query::Decide, Answer::No).run().starts("0: x@a; 4: x@b");
}

#[test]
fn a_running_task_is_reattached_to_even_when_the_run_stops_at_once() {
    let example = plan("targets: a", "{steps: [{$x}, {$y}]}").takes("x@a", 5.0).crash(1.0);
    example.stop(0.0, Stop::Interrupt).run().starts("0: x@a").ends("4: a=Stopped");
}

#[test]
fn a_running_task_that_can_not_be_reached_is_unknown_and_not_retried() {
    let example = plan("targets: a", "{$x, retry: 3}")
        .gives("x@a", &[Outcome::Unreachable { first_contact: true, retry: true }; 2])
        .crash(0.5);
    example
        .options(|options| options.skip_unreachable = true)
        .run()
        .starts("0: x@a")
        .ends("1: a=Unknown");
}

#[test]
fn hosts_that_were_inside_get_their_slots_back_first() {
    let example = plan("targets: two, max_failures: 1", "{concurrency: 1, steps: [{$x}, {$y}]}")
        .fails("x@a")
        .takes("x@b", 5.0);
    example.crash(2.0).run().starts("0: x@b; 4: y@b; 5: x@a; 6: y@a");
}

#[test]
fn a_failed_host_gets_its_per_slot_back_first() {
    let example =
        plan("targets: two, max_failures: 2", "{$w}, {$x, concurrency: {max: 1, per: host.name}}")
            .fails("w@a x@b")
            .run();
    let slow = |_| (5.0, Answer::Run { items: Vec::new(), keys: vec![sortie_scheduler::Key(0)] });
    example.replies("x@b", Query::Decide, slow).run().starts("0: w@a; 5: x@b; 6: x@a");
}

#[test]
fn the_outermost_group_whose_handlers_began_restarts() {
    let steps =
        "{$v}, {id: g, steps: [{$w}, {steps: [{$x}], on_failure: [{$undo}]}], always: [{$tidy}]}";
    let example = plan("targets: a", steps).fails("x@a").run();
    let (history, graph) = (example.world.history(), example.program().graph.clone());
    let outlooks =
        ["v", "g", "x"].map(|step| history.outlook(&graph, &example.task(step, "a"), false));
    assert_eq!(
        outlooks,
        [Outlook::Over, Outlook::Due, Outlook::Restarts(example.task("g", "a").step)]
    );
    example.run().starts("0: w@a; 1: x@a; 2: tidy@a");
}

#[test]
fn a_group_with_no_handlers_goes_on_from_its_failed_step_without_asking_its_guards() {
    let example = plan("targets: a", "{creates: /x, steps: [{$w}, {$x}]}").fails("x@a").run();
    example.run().starts("0: x@a").asks(Query::Guard, "");
}

#[test]
fn a_group_whose_steps_succeeded_only_finishes_always() {
    plan("targets: a, always: [{$first}, {$second}]", "{$x}")
        .fails("second@a")
        .run()
        .run()
        .starts("0: second@a");
}

#[test]
fn a_restart_waits_for_the_handler_that_was_running() {
    let example = plan("targets: a, on_failure: [{$undo}, {$report}]", "{$x}")
        .fails("x@a")
        .takes("undo@a", 5.0);
    example.crash(2.0).run().starts("0: undo@a; 4: x@a").ends("5: a=Ok");
}

#[test]
fn batches_keep_their_cuts_and_finished_ones_take_no_pause() {
    let example =
        plan("targets: web, max_failures: 1", "{$w}, {$x, batches: [1, 100%], pause: 9s}")
            .fails("w@a x@b")
            .run();
    let example = example.fails("x@a").run().starts("0: w@a; 1: x@b; 11: x@a x@c x@d");
    example.run().starts("0: x@a").says("number: 2, of: 2");
}

#[test]
fn unattended_failures_stay_failed_and_charged() {
    let example = plan("targets: 'web[0:2]', max_failures: 1", "{$x, concurrency: 1}")
        .fails("x@a x@b")
        .crash(1.5);
    example.options(unattended).run().starts("0: x@b").ends("0: a=Failed; 0.5: b=Failed c=Stopped");
}

#[test]
fn unattended_a_failed_host_keeps_its_per_slot() {
    let example =
        plan("targets: two, max_failures: 1", "{$w}, {$x, concurrency: {max: 1, per: host.name}}")
            .fails("x@a");
    example
        .takes("w@b", 5.0)
        .crash(3.0)
        .options(unattended)
        .run()
        .starts("0: w@b")
        .ends("0: a=Failed; 2: b=Stopped");
}

#[test]
fn unattended_retry_counts_go_on() {
    let example = plan("targets: a", "{$x, retry: 3}").gives("x@a", &[FAILED; 9]).crash(3.5);
    example.options(unattended).run().starts("0: x@a").ends("1: a=Failed");
}

#[test]
fn unattended_handlers_are_finished_rather_than_restarted() {
    let example = || {
        plan("targets: a, on_failure: [{$undo}], always: [{$tidy}]", "{$x}, {$y, needs: []}")
            .fails("x@a")
    };
    example()
        .crash(1.5)
        .options(unattended)
        .run()
        .starts("0: undo@a; 0.5: tidy@a")
        .ends("1.5: a=Failed");
    example()
        .takes("y@a", 3.0)
        .crash(2.0)
        .options(unattended)
        .run()
        .starts("0: y@a; 1: undo@a; 2: tidy@a");
}

#[test]
fn a_lock_that_can_not_be_retaken_fails_the_group_once_its_task_is_collected() {
    let example = plan(
        "targets: a",
        "{id: g, lock: l, patience: 2s, steps: [{$x}, {$y}], always: [{$tidy}]}",
    );
    let example =
        example.takes("x@a", 9.0).crash(1.0).answers("g@a", Query::Lock, Answer::No).run();
    example.starts("2: x@a").says("LockedTooLong").ends("8: a=Failed");
}

#[test]
fn a_failed_host_that_is_stopped_on_its_way_back_still_keeps_its_per_slot() {
    let steps = "{$x, concurrency: {max: 1, per: host.name}, lock: l}, {$y, needs: []}";
    let example = plan("targets: two, max_failures: 2", steps).fails("x@a y@a").run();
    example
        .answers("x@a", Query::Lock, Answer::No)
        .fails("y@a")
        .run()
        .starts("0: y@a")
        .ends("1: a=Failed b=Stopped");
}

#[test]
fn a_host_starts_nothing_else_until_its_unknown_task_is_heard_of() {
    let example = || {
        plan("targets: a", "{$x}, {needs: [], steps: [{$y}], always: [{$tidy}]}, {$z}")
            .gives("x@a", &[Outcome::Unknown])
            .takes("y@a", 2.0)
            .run()
            .takes("x@a", 5.0)
    };
    example().run().starts("0: x@a; 5: tidy@a; 6: z@a").ends("7: a=Ok");
    example().gives("x@a", &[Outcome::Unknown]).run().starts("0: x@a").ends("5: a=Unknown");
}

#[test]
fn a_failure_that_a_group_allowed_is_kept_on_a_host_that_is_not_the_groups() {
    let steps = "{allow_failure: true, steps: [{$migrate, targets: db}]}, {$x}";
    let example = plan("targets: two, max_failures: 1", steps).fails("migrate@db x@b").run();
    example
        .starts("0: migrate@db; 1: x@a x@b")
        .run()
        .starts("0: x@b")
        .ends("0: a=Ok db=Ok; 1: b=Ok");
}

#[test]
fn a_failed_host_keeps_its_per_slot_in_a_loop_though_it_never_comes_back() {
    let steps = "{foreach: [1, 2, 3], steps: [{$w}, {$x, concurrency: {max: 1, per: host.name}}]}";
    let example = plan("targets: two, max_failures: 2", steps).fails("x[0]@a").run();
    example.options(unattended).run().starts("").ends("0: a=Failed b=Stopped");
}
