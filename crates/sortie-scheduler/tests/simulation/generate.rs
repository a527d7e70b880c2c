//! Random plans that compile.

use fastrand::Rng;

/// A plan and its inventory.
pub fn plan(seed: u64) -> (String, String) {
    let mut writer = Writer { rng: Rng::with_seed(seed), steps: 0, density: 0.0 };
    writer.density = [0.4, 0.8, 1.3][writer.rng.usize(..3)];
    let web: String = (1..=writer.rng.u32(2..=6)).map(|host| format!("web{host}\n")).collect();
    let inventory = format!("[web]\n{web}[db]\ndb1\ndb2\n[spare]\n");

    let mut keys = vec!["targets: web".to_owned()];
    keys.push(format!("max_failures: {}", writer.pick(&["0", "1", "2", "50%", "100%", "100%"])));
    let mut scope = Scope { depth: 0, barriers: true };
    if writer.chance(0.3) {
        writer.limits(&mut keys, &mut scope);
    }
    writer.group(&mut keys, scope);
    (keys.join("\n") + "\n", inventory)
}

struct Writer {
    rng: Rng,
    steps: u32,
    /// Scales every probability, so that some plans use few features and some use many.
    density: f64,
}

#[derive(Clone, Copy)]
struct Scope {
    depth: usize,
    /// Whether barriers and `targets` are allowed here.
    barriers: bool,
}

impl Writer {
    fn chance(&mut self, chance: f64) -> bool {
        self.rng.f64() < chance * self.density
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    /// Adds one of `choices` with the given probability. Returns whether it added one.
    fn maybe(&mut self, keys: &mut Vec<String>, chance: f64, choices: &[&'static str]) -> bool {
        let added = self.chance(chance);
        if added {
            keys.push(self.pick(choices).to_owned());
        }
        added
    }

    fn group(&mut self, keys: &mut Vec<String>, scope: Scope) {
        let inner = Scope { depth: scope.depth + 1, ..scope };
        keys.push(format!("steps: {}", self.list(inner, 4)));
        for handler in ["on_failure", "always"] {
            if self.chance(0.3) {
                keys.push(format!(
                    "{handler}: {}",
                    self.list(Scope { barriers: false, ..inner }, 2)
                ));
            }
        }
    }

    fn list(&mut self, scope: Scope, longest: usize) -> String {
        let mut ids = Vec::new();
        let mut steps = Vec::new();
        for _ in 0..self.rng.usize(1..=longest) {
            self.steps += 1;
            let id = format!("s{}", self.steps);
            steps.push(format!("\n{}{}", "  ".repeat(scope.depth), self.step(&id, &ids, scope)));
            ids.push(id);
        }
        format!("[{}]", steps.join(","))
    }

    fn step(&mut self, id: &str, earlier: &[String], mut scope: Scope) -> String {
        let mut keys = vec![format!("id: {id}")];
        if !earlier.is_empty() && self.chance(0.25) {
            let needs: Vec<&str> =
                earlier.iter().filter(|_| self.rng.bool()).map(String::as_str).collect();
            keys.push(format!("needs: [{}]", needs.join(", ")));
        }
        let reads_all = scope.barriers && !earlier.is_empty() && self.chance(0.05);
        if reads_all {
            keys.push(format!(
                "if: 'steps.{}.hosts | length > 0'",
                earlier[self.rng.usize(..earlier.len())]
            ));
        } else {
            self.maybe(&mut keys, 0.15, &["if: host.name != 'none'"]);
        }
        if scope.barriers {
            let targets = [
                "targets: db",
                "targets: 'db[0]'",
                "targets: 'web[0]'",
                "targets: all",
                "targets: spare",
            ];
            self.maybe(&mut keys, 0.15, &targets);
            self.maybe(&mut keys, 0.08, &["barrier: true"]);
        }
        self.maybe(&mut keys, 0.1, &["allow_failure: true"]);
        self.maybe(&mut keys, 0.08, &["max_failures: 1", "max_failures: 100%"]);
        if self.chance(0.45) {
            self.limits(&mut keys, &mut scope);
        }
        let is_group = scope.depth < 3 && self.steps < 10 && self.chance(0.35);
        let loops = ["foreach: [1, 2]", "foreach: [1, 2, 3], parallel: 2"];
        let retries = [
            "retry: 2",
            "retry: {attempts: 3, delay: 500ms, backoff: 2, jitter: true}",
            "retry: {attempts: 2, until: result.ok}",
        ];
        scope.barriers &= !self.maybe(&mut keys, 0.12, &loops);
        scope.barriers &= !self.maybe(&mut keys, 0.15, &retries);
        if is_group {
            self.maybe(&mut keys, 0.15, &["creates: /done", "marker: /done"]);
            self.maybe(&mut keys, 0.1, &["timeout: 3s", "timeout: 10s"]);
            self.group(&mut keys, scope);
        } else {
            keys.push("run: 'true'".to_owned());
        }
        format!("{{{}}}", keys.join(", "))
    }

    fn limits(&mut self, keys: &mut Vec<String>, scope: &mut Scope) {
        let windows = [
            "concurrency: 1",
            "concurrency: 2",
            "concurrency: 50%",
            "concurrency: {max: 1, per: host.name}",
            "concurrency: [2, {max: 1, per: host.name}]",
            "concurrency: [{max: 2, per: host.name}, {max: 1, per: host.address}]",
        ];
        let batches = ["batches: 2", "batches: [1, 50%]", "batches: [1, 100%]"];
        let batched = scope.barriers && self.maybe(keys, 0.25, &batches);
        if batched {
            self.maybe(keys, 0.4, &["pause: 2s"]);
        }
        let windowed = self.maybe(keys, 0.7, &windows);
        let busy = windowed && self.maybe(keys, 0.2, &["busy: 'false'"]);
        let locked = self.maybe(keys, 0.15, &["lock: deploy"]);
        if busy || locked {
            self.maybe(keys, 0.4, &["patience: 3s"]);
        }
        self.maybe(keys, 0.1, &["splay: 3s"]);
        scope.barriers &= !(batched || windowed || locked);
    }
}
