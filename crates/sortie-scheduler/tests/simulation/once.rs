//! Steps with `once`.

use sortie_scheduler::{Outcome, Query, Status};

use crate::example::plan;

#[test]
fn the_first_host_to_arrive_runs_it_and_the_others_wait() {
    let example = plan("targets: 'web[0:2]'", "{$x}, {$y, once: true}, {$z}");
    let example = example.takes("x@a", 2.0).takes("x@c", 9.0).takes("y@b", 3.0).run();
    let from = example.task("y", "b").host;
    example
        .starts("0: x@a x@b x@c; 1: y@b; 4: z@b z@a; 9: z@c")
        .asks(Query::Share { from, status: Status::Ok }, "4: y@a; 9: y@c");
}

#[test]
fn later_batches_share_the_result_of_the_first() {
    plan("targets: web, batches: 2", "{$x, once: true}, {$y}")
        .run()
        .starts("0: x@a; 1: y@a y@b; 2: y@c y@d");
}

#[test]
fn a_failure_is_shared_and_a_resume_tries_once_more() {
    plan("targets: two, max_failures: 100%", "{$x, once: true}, {$y}")
        .fails("x@a")
        .run()
        .starts("0: x@a")
        .ends("1: a=Failed b=Failed")
        .run()
        .starts("0: x@a; 1: y@a y@b");
}

#[test]
fn the_next_host_takes_over_from_one_that_was_never_reached() {
    plan("targets: two, max_failures: 100%", "{$x, once: true}, {$y}")
        .gives("x@a", &[Outcome::Unreachable { first_contact: true, retry: false }])
        .run()
        .starts("0: x@a; 1: x@b; 2: y@b");
}

#[test]
fn a_resume_does_not_run_it_again_for_a_host_that_had_not_arrived() {
    plan("targets: two", "{$x}, {$y, once: true}, {$z}")
        .takes("x@a", 5.0)
        .crash(4.0)
        .run()
        .starts("0: x@a; 1: z@a");
}

#[test]
fn it_runs_once_for_each_item_of_an_outer_loop() {
    plan("targets: two", "{foreach: [1, 2, 3], steps: [{$x, once: true}]}")
        .run()
        .starts("0: x[0]@a; 1: x[1]@a; 2: x[2]@a");
}

#[test]
fn batches_per_key_take_one_whole_key_at_a_time() {
    plan("targets: web, batches: {per: host.name}", "{$x}")
        .takes("x@b", 3.0)
        .run()
        .starts("0: x@a x@b; 3: x@c x@d");
}
