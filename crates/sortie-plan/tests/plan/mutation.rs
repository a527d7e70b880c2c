//! A damaged plan compiles, or gets errors that say where; it never panics.

use std::fs;
use std::path::Path;

use sortie_plan::{Plan, PlanFiles, check};
use sortie_syntax::Source;

use crate::support::{files_under, project, repository};

const VALUES: [&str; 14] = [
    "",
    "[]",
    "{}",
    "[[é]]",
    "{a: {b: 1}}",
    "-1",
    "1e400",
    "''",
    "!raw '{{'",
    "'{{ steps }}'",
    "'{{ vars }}'",
    "'{{ params.size }}'",
    "'{{ hosts(1) }}'",
    "'{{ host.vars }}'",
];

#[test]
#[ignore = "slow"]
fn any_value_may_stand_under_any_key() {
    let plan = include_str!("every_key.yaml");
    let starts: Vec<usize> = plan.match_indices(": ").map(|(at, _)| at + 2).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut compiled = 0;
    for start in starts {
        let rest = &plan[start..];
        if rest.starts_with(['{', '[', '"', '&']) {
            continue;
        }
        let end = start + rest.find([',', '}', '\n']).unwrap();
        for value in [0; 3].map(|_| random.choice(VALUES).unwrap()) {
            let damaged = format!("{}{value}{}", &plan[..start], &plan[end..]);
            let errors = project(&damaged).file("inner.yaml", include_str!("inner.yaml")).errors();
            assert!(errors.iter().all(|error| !error.labels.is_empty()), "{errors}");
            compiled += usize::from(errors.is_empty());
        }
    }
    assert!(compiled > 20, "too few of the plans got past parsing");
}

#[rustfmt::skip]
const INSERTS: [&str; 20] = [
    "é", "🦀", "\u{301}", "{{", "}}", "{{ é", "{%", "'", "\"", "\\", "\n", "\t", "!", "*", "%", "[", ": ", "- ",
    "99999999999999999999", ".hosts",
];

fn mutated(plan: &str, random: &mut fastrand::Rng) -> String {
    let mut lines: Vec<String> = plan.lines().map(str::to_owned).collect();
    let (at, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
    let line = &lines[at];
    let [start, end] = [0; 2].map(|_| line.floor_char_boundary(random.usize(..=line.len())));
    let (start, end) = (start.min(end), start.max(end));
    let value_start = line.find(": ").map_or(line.len(), |colon| colon + 2);
    match random.u8(..8) {
        0 => _ = lines.remove(at),
        1 => lines.swap(at, other),
        2 => lines.insert(at, lines[other].clone()),
        3 => lines[at].replace_range(start..end, ""),
        4 => lines[at].replace_range(value_start.., random.choice(VALUES).unwrap()),
        _ => lines[at].insert_str(end, random.choice(INSERTS).unwrap()),
    }
    lines.join("\n")
}

/// `SORTIE_MUTATIONS` sets how many times each plan is damaged.
#[test]
fn any_edit_of_a_real_plan_is_survived() {
    let rounds = std::env::var("SORTIE_MUTATIONS").map_or(15, |rounds| rounds.parse().unwrap());
    let folders = ["plans", "tests/fixtures/format-1/every-key"];
    let mut paths: Vec<_> =
        folders.iter().flat_map(|it| files_under(&repository().join(it))).collect();
    paths.retain(|path| Plan::load_with(path, &sortie_actions::ALL, PlanFiles::ON_DISK).is_ok());
    paths.sort();
    let stage = project("").file("hosts.ini", "[web]\nhost[1:2] rack=a\n[db]\ndb1\n");
    let inventory = stage.inventory();
    let mut random = fastrand::Rng::with_seed(2);
    let mut loaded = 0;
    for path in &paths {
        let (path, plan) = (sortie_plan::absolute(path), fs::read_to_string(path).unwrap());
        for _ in 0..rounds {
            let damaged = mutated(&plan, &mut random);
            let read = |file: &Path| match file == path {
                true => Ok(Source::new("damaged.yaml", &damaged)),
                false => Source::read(file, 1 << 24),
            };
            let problems = match Plan::load_with(
                &path,
                &sortie_actions::ALL,
                PlanFiles { read: &read, ..PlanFiles::ON_DISK },
            ) {
                Ok(plan) => {
                    loaded += 1;
                    check(&plan, &[], Some(&inventory))
                }
                Err(problems) => problems,
            };
            let shown = stage.render(&problems);
            assert!(problems.iter().all(|it| !it.labels.is_empty()), "{damaged}\n{shown}");
        }
    }
    assert!(paths.len() > 10 && loaded > paths.len() * rounds / 4, "only {loaded} were loaded");
}
