//! Ctrl-C, once and twice, and a journal that cannot be written.

use sortie_scheduler::{Answer, Query, Stop};

use crate::example::{BUSY, plan};

#[test]
fn an_interrupt_starts_no_new_step_and_a_resume_goes_on() {
    let example =
        plan("targets: a, always: [{$tidy}]", "{$x}, {$y}").stop(0.5, Stop::Interrupt).run();
    example.starts("0: x@a").ends("1: a=Stopped").run().starts("0: y@a; 1: tidy@a");
}

#[test]
fn an_interrupt_lets_a_host_finish_its_limited_group_with_its_retries() {
    let example =
        plan("targets: two", "{concurrency: 1, steps: [{$x, retry: 2}, {$y}]}, {$z}").fails("x@a");
    example
        .stop(0.5, Stop::Interrupt)
        .run()
        .starts("0: x@a; 2: x@a; 3: y@a")
        .ends("0.5: b=Stopped; 4: a=Stopped");
}

#[test]
fn a_failure_after_an_interrupt_is_still_rolled_back() {
    let example =
        plan("targets: a, on_failure: [{$undo}]", "{$x}").fails("x@a").stop(0.5, Stop::Interrupt);
    example.run().starts("0: x@a; 1: undo@a");
}

#[test]
fn an_interrupt_cuts_waits_short() {
    let stopped = |step| plan("targets: a", step).stop(1.5, Stop::Interrupt);
    stopped("{$x, retry: {attempts: 2, delay: 1h}}").fails("x@a").run().ends("1.5: a=Stopped");
    stopped("{$x, splay: 1000h}").run().ends("1.5: a=Stopped");
    stopped("{$x, lock: l}").answers("x@a", Query::Lock, Answer::No).run().ends("1.5: a=Stopped");
    let busy = Answer::Busy { keys: Vec::new() };
    stopped("{$x, concurrency: 1, busy: 'true'}")
        .answers("x@a", BUSY, busy)
        .run()
        .ends("1.5: a=Stopped");
    plan("targets: two", "{$x, batches: 1, pause: 1h}")
        .stop(1.5, Stop::Interrupt)
        .run()
        .ends("1: a=Ok; 1.5: b=Stopped");
}

#[test]
fn an_interrupt_recalls_what_was_sent_ahead() {
    let example = plan("targets: a", "{$x}, {$y}, {$z}")
        .options(|options| options.max_ahead = 8)
        .stop(0.5, Stop::Interrupt)
        .run();
    let example = example.says("Recall").starts("0: x@a; 1: y@a").ends("1: a=Stopped");
    let first_attempt = format!("{:?}, attempt: 1", example.task("y", "a"));
    example.run().starts("0: y@a; 1: z@a").says(&first_attempt);
}

#[test]
fn a_kill_ends_running_steps_and_runs_the_handlers() {
    let example =
        plan("targets: a, concurrency: 1, on_failure: [{$undo}], always: [{$tidy}]", "{$x}, {$y}")
            .takes("x@a", 60.0);
    let example = example.stop(1.0, Stop::Interrupt).stop(2.0, Stop::Kill).run();
    example.starts("0: x@a; 2.01: undo@a; 3.01: tidy@a").ends("4.01: a=Failed");
}

#[test]
fn a_killed_step_is_not_kept_as_an_allowed_failure() {
    let example = plan("targets: a", "{$x, allow_failure: true}")
        .takes("x@a", 60.0)
        .stop(1.0, Stop::Kill)
        .run();
    example.run().starts("0: x@a").says("attempt: 2");
}

#[test]
fn a_halt_starts_not_even_handlers() {
    let example = plan("targets: a, concurrency: 1, always: [{$tidy}]", "{$x}, {$y}")
        .stop(0.5, Stop::JournalFailed);
    example.run().starts("0: x@a").ends("1: a=Stopped");
}
