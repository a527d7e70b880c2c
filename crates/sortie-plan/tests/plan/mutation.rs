//! A damaged plan compiles, or gets errors that say where; it never panics.

use crate::support::project;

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
