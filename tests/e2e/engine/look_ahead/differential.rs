//! Random plans on overlapping paths give the same results and files with and without looking ahead. A slot on each step
//! stops it, and changes nothing else on one host. `SORTIE_AHEAD_SEEDS=0..500` asks for other seeds.

use fastrand::Rng;
use serde_json::Value;

use crate::engine::Stage;

/// Stands where the plan that must not look ahead has its slots.
const SLOT: &str = "SLOT ";
const PATHS: [&str; 7] = ["a", "b", "d", "d/a", "d/e/a", "l", "l/a"];
/// `@` is a path, and `#` is a digit.
const ACTIONS: [&str; 17] = [
    "file: {path: '@', state: directory}",
    "file: {path: '@', state: file}",
    "file: {path: '@', state: absent}",
    "file: {path: '@', mode: '07#5'}",
    "file: {path: '@', mode: '0700', recurse: true}",
    "file: {path: l, target: '@', force: true}",
    "copy: {content: \"#\\n\", dest: '@'}",
    "copy: {content: \"#\\n\", dest: '@', mode: '06#4'}",
    "copy: {host_src: '@', dest: '@'}",
    "line: {path: '@', line: '#'}",
    "line: {path: '@', line: '#', state: absent}",
    "replace: {path: '@', match: '^0$', with: '1'}",
    "stat: '@'",
    "stat: '@'",
    "run: 'echo # >>@'",
    "run: 'rm -rf @'",
    "ensure: {current: 'cat @ || true', wanted: '#', apply: 'echo # >@'}",
];
/// What a group may do to a host by itself.
const GUARDS: [&str; 2] = ["marker: '@'", "unless: 'echo # >>@'"];

struct Generator {
    random: Rng,
    steps: usize,
}

impl Generator {
    fn filled<const N: usize>(&mut self, forms: [&str; N], has_item: bool) -> String {
        let random = &mut self.random;
        let form = random.choice(forms).unwrap();
        let fill = |c| match c {
            '@' if has_item && random.bool() => "{{ item }}".to_owned(),
            '@' => random.choice(PATHS).unwrap().to_owned(),
            '#' => random.u8(..2).to_string(),
            c => c.to_string(),
        };
        form.chars().map(fill).collect()
    }

    fn steps(&mut self, count: usize, depth: usize, has_item: bool) -> String {
        let (mut steps, mut above) = (Vec::new(), None);
        for _ in 0..count {
            self.steps += 1;
            let (id, loops) = (self.steps, !has_item && self.random.u8(..5) == 0);
            let mut keys = format!("id: s{id}, ");
            if let Some(above) = above.replace(id).filter(|_| self.random.u8(..4) == 0) {
                // Before the step has run, the first two are guessed to be false, and the last to be true.
                let test = self.random.choice(["@.changed", "@.ok", "not @.changed"]).unwrap();
                keys += &format!("if: {}, ", test.replace('@', &format!("steps.s{above}")));
            }
            if loops {
                keys += &format!("foreach: {:?}, ", self.random.choose_multiple(PATHS, 3));
            }
            let has_item = has_item || loops;
            keys += &match self.random.u8(..if depth < 2 { 12 } else { 1 }) {
                1 => format!("steps: {}", self.steps(2, depth + 1, has_item)),
                3 => format!(
                    "allow_failure: true, {}, steps: [{{print: x}}]",
                    self.filled(GUARDS, false)
                ),
                2 => {
                    let list = self.random.choice(["on_change", "always"]).unwrap();
                    let steps = self.steps(2, 2, has_item);
                    format!(
                        "steps: {steps}, {list}: [{{{SLOT}stat: a}}, {{run: 'echo 1 >>b || :'}}]"
                    )
                }
                _ => format!("{SLOT}allow_failure: true, {}", self.filled(ACTIONS, has_item)),
            };
            steps.push(format!("{{{keys}}}"));
        }
        format!("[{}]", steps.join(",\n  "))
    }
}

fn without_times(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !["duration_s", "started_at", "modified"].contains(&&**key));
            fields.values_mut().for_each(without_times);
        }
        Value::Array(items) => items.iter_mut().for_each(without_times),
        _ => {}
    }
}

/// Runs `steps` from an empty folder, and then twice more. Returns all that happened, and how much was answered ahead.
fn outcome(stage: &Stage, steps: &str) -> (Vec<(Value, String)>, usize) {
    let folder = stage.shared("tree").display().to_string();
    let sh = |script: &str| {
        let run = stage.project.command("sh").args(["-ec", script, "sh", &folder]).run();
        run.success().stdout
    };
    sh(r#"rm -rf "$1"; mkdir -m 777 "$1""#);
    stage.set_plan(&format!("targets: all\ncwd: {folder}\nsteps: {steps}"));
    let (mut seen, mut answered) = (Vec::new(), 0);
    for flags in [&[][..], &["--dry-run"], &[]] {
        let (mut report, count) = stage.run_logged(flags);
        without_times(&mut report);
        let files =
            sh(r#"cd "$1"; { find . -printf '%p %y %m %l\n'; grep -rn '' . || :; } | sort"#);
        seen.push((report["hosts"]["host1"]["steps"].take(), files));
        answered += count;
    }
    (seen, answered)
}

#[test]
fn random_plans_give_the_same_results_and_files_without_it() {
    let seeds = std::env::var("SORTIE_AHEAD_SEEDS").unwrap_or("0..10".into());
    let (first, end) = seeds.split_once("..").expect("SORTIE_AHEAD_SEEDS is FIRST..END");
    let (stage, mut total) = (Stage::new(1, ""), 0);
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let steps = Generator { random: Rng::with_seed(seed), steps: 0 }.steps(12, 0, false);
        let (ahead, answered) = outcome(&stage, &steps.replace(SLOT, ""));
        let (in_turn, _) = outcome(&stage, &steps.replace(SLOT, "concurrency: 1, "));
        for (run, ((results, files), wanted)) in ahead.iter().zip(&in_turn).enumerate() {
            for (step, result) in results.as_object().unwrap() {
                assert_eq!(*result, wanted.0[step], "seed {seed}, run {run}, {step} of {steps}");
            }
            assert_eq!(*files, wanted.1, "seed {seed}, run {run} of {steps}");
        }
        total += answered;
    }
    println!("{total} probes were answered ahead");
    assert!(total > 0);
}
