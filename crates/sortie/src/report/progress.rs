//! Shows a run's progress, as a live display on a terminal and as plain lines in a log.

use jiff::Timestamp;
use sortie_engine::Section;
use sortie_journal::state::{ActiveTask, Activity, Progress, StepProgress, StepState};
use sortie_text::{Style, count, fit, indent, one_line, pad, seconds, table, width, wording};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const MAX_STEPS: usize = 10;
const MAX_SLOWEST: usize = 5;
const MAX_LABEL: usize = 56;
const BAR: usize = 16;
/// A task counts as slow after this many seconds.
const SLOW: f64 = 1.0;

/// The states that a task can end in, in display order.
const ENDS: [StepState; 10] = [
    StepState::Ok,
    StepState::Changed,
    StepState::WouldRun,
    StepState::WouldChange,
    StepState::Undecided,
    StepState::Skipped,
    StepState::Allowed,
    StepState::Failed,
    StepState::Unreachable,
    StepState::Unknown,
];

/// `198 ok`, `2 failed` and so on.
fn step_counts(step: &StepProgress, states: &[StepState]) -> Vec<String> {
    let present = states.iter().filter(|state| step.count(**state) > 0);
    present
        .map(|state| {
            wording::style(*state).paint(format!("{} {}", step.count(*state), state.word()))
        })
        .collect()
}

pub fn label(progress: &Progress, step: &StepProgress) -> String {
    let group = progress.enclosing(step).map(|group| (&group.info, label(progress, group)));
    wording::label(&step.info, group.as_ref().map(|(info, label)| (*info, label.as_str())))
}

fn describe(activity: &Activity) -> String {
    match activity {
        Activity::Text(text) => one_line(text),
        Activity::Retry { delay_s, attempts_left } => wording::retry(*delay_s, *attempts_left),
    }
}

pub fn label_width(progress: &Progress) -> usize {
    let actions = progress.steps.values().filter(|step| !step.info.key.is_empty());
    actions.map(|step| width(&label(progress, step))).max().unwrap_or(0).min(MAX_LABEL)
}

/// Returns the line to print when a step has finished, if there is one.
pub fn step_line(progress: &Progress, step: usize, label_width: usize) -> Option<String> {
    let step = &progress.steps[step];
    step.active?;
    let worst = ENDS.into_iter().filter(|state| step.count(*state) > 0).max();
    // A group gets a line only if it was skipped. Otherwise its steps have their own lines.
    let counts = match step.info.group {
        true if step.info.parent.is_some() && worst <= Some(StepState::Skipped) => {
            step_counts(step, &[StepState::Skipped])
        }
        true => return None,
        false => step_counts(step, &ENDS),
    };
    let worst = worst?;
    let unreached = step.info.section == Section::Steps && step.info.loops == 0;
    let rest =
        step_counts(step, if unreached { &[StepState::Missed, StepState::Pending] } else { &[] });
    let time = Style::Dim.paint(seconds(step.duration()));
    let counts = [counts, rest].concat().join(", ");
    let filled = step.title_values.iter().fold(label(progress, step), |label, (tag, values)| {
        label.replace(tag, &values.iter().map(|it| one_line(it)).collect::<Vec<_>>().join(", "))
    });
    Some(format!("{} {}  {counts}  {time}", wording::mark(worst), pad(&filled, label_width)))
}

fn is_busy(step: &StepProgress) -> bool {
    step.running + step.waiting > 0
}

fn done(step: &StepProgress) -> usize {
    step.hosts() - step.count(StepState::Pending)
}

fn activity(step: &StepProgress) -> String {
    let going = [(step.running, "running"), (step.waiting, "waiting")];
    let going = going
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, word)| format!("{number} {word}"));
    let bad = step_counts(step, &[StepState::Failed, StepState::Unreachable, StepState::Unknown]);
    going.chain(bad).collect::<Vec<_>>().join(", ")
}

fn bar(step: &StepProgress) -> String {
    let filled = done(step) * BAR / step.hosts().max(1);
    Style::Green.paint("━".repeat(filled)) + &Style::Dim.paint("─".repeat(BAR - filled))
}

/// Lists the running tasks and then the waiting tasks, oldest first.
fn slowest(progress: &Progress, now: Timestamp) -> impl Iterator<Item = (&ActiveTask, f64)> {
    [false, true].into_iter().flat_map(move |waiting| {
        let aged = progress
            .active_tasks(waiting)
            .map(move |task| (task, now.duration_since(task.since).as_secs_f64()));
        aged.take_while(|(_, age)| *age >= SLOW)
    })
}

fn hosts_done(progress: &Progress, elapsed: f64) -> String {
    let failed = match progress.failed_hosts {
        0 => String::new(),
        number => format!(", {number} failed"),
    };
    let hosts = count(progress.expected_hosts.len(), "host");
    format!(
        "{} of {hosts} done{failed} · {}",
        progress.ended_hosts.len(),
        seconds(elapsed.floor().max(1.0))
    )
}

/// Lays out the display for a terminal of this size. Active steps are preferred to steps that have not started.
pub fn frame(
    progress: &Progress,
    now: Timestamp,
    elapsed: f64,
    (columns, rows): (usize, usize),
) -> Vec<String> {
    let spinner = Style::Cyan.paint(SPINNER[(elapsed * 10.0) as usize % SPINNER.len()]);
    let room = rows.saturating_sub(5).max(1);
    let slow: Vec<_> = slowest(progress, now).take(MAX_SLOWEST.min(room / 2)).collect();

    let is_shown = |step: &&StepProgress| {
        let expected =
            step.active.is_some() || (step.info.section == Section::Steps && !step.info.finally);
        is_busy(step)
            || (!step.info.group
                && !step.complete
                && step.count(StepState::Pending) > 0
                && expected)
    };
    let mut steps: Vec<(usize, &StepProgress)> =
        progress.steps.values().filter(is_shown).enumerate().collect();
    let hidden = steps.len().saturating_sub(MAX_STEPS.min(room - slow.len()));
    steps.sort_by_key(|(_, step)| !is_busy(step));
    steps.truncate(steps.len() - hidden);
    steps.sort_by_key(|(order, _)| *order);

    let widest = steps.iter().map(|(_, step)| width(&label(progress, step))).max().unwrap_or(0);
    let label_room = widest.min(columns * 2 / 5);
    let row = |(_, step): &(usize, &StepProgress)| {
        let label = fit(&label(progress, step), label_room);
        if step.active.is_none() {
            return vec![Style::Dim.paint(format!("· {label}"))];
        }
        let mark = if is_busy(step) { spinner.clone() } else { Style::Dim.paint("·") };
        let bar = if columns >= 80 { bar(step) } else { String::new() };
        vec![
            format!("{mark} {}", pad(&label, label_room)),
            bar,
            format!("{}/{}", done(step), step.hosts()),
            activity(step),
        ]
    };
    let mut frame = table(&steps.iter().map(row).collect::<Vec<_>>());
    if hidden > 0 {
        frame +=
            &format!("\n{}", Style::Dim.paint(format!("  and {}", count(hidden, "more step"))));
    }
    if !slow.is_empty() {
        let row = |(active, age): &(&ActiveTask, f64)| {
            let step = progress
                .steps
                .get(&active.task.step)
                .map(|step| label(progress, step))
                .unwrap_or_default();
            vec![
                fit(&one_line(&active.task.host), columns / 3),
                Style::Dim.paint(fit(step.rsplit(" › ").next().unwrap_or_default(), columns / 4)),
                seconds(age.floor()),
                Style::Dim.paint(fit(&describe(&active.activity), columns)),
            ]
        };
        frame +=
            &format!("\n\n{}", indent("  ", &table(&slow.iter().map(row).collect::<Vec<_>>())));
    }
    frame += &format!("\n{}", Style::Dim.paint(format!("  {}", hosts_done(progress, elapsed))));
    frame.trim_start_matches('\n').lines().map(str::to_owned).collect()
}

/// One line that tells a log's reader that the run is alive, and what it waits for.
pub fn heartbeat(progress: &Progress, now: Timestamp, elapsed: f64) -> String {
    let mut parts = vec![hosts_done(progress, elapsed)];
    let busy = progress.steps.values().filter(|step| is_busy(step)).take(3);
    parts.extend(busy.map(|step| format!("{}: {}", label(progress, step), activity(step))));
    if let Some((active, age)) = slowest(progress, now).next() {
        parts.push(format!("slowest: {} ({})", one_line(&active.task.host), seconds(age)));
    }
    format!("… {}", parts.join(" · "))
}
