//! A plan of state actions: ten each of `file`, `template`, `copy` and `line`.

use sortie_fleet::{Fleet, Sudo};

use crate::bench::Bench;
use crate::measure::{Contestant, Sample, race, ratio};
use crate::table::{Table, Target};
use crate::{Result, rivals};

const EACH: usize = 10;

/// Each tool's way to say the four steps, in which `#` stands for their number.
const STEPS: [&str; 4] = [
    "  - file: {path: /srv/app#, state: directory, mode: '0750'}\n",
    "  - template: {src: app.j2, dest: /srv/app#/app.conf, mode: '0640'}\n",
    "  - copy: {src: motd, dest: /srv/app#/motd, mode: '0644'}\n",
    "  - line: {path: /srv/settings, line: key# = on}\n",
];
const TASKS: [&str; 4] = [
    "    - file: {path: /srv/app#, state: directory, mode: '0750'}\n",
    "    - template: {src: app.j2, dest: /srv/app#/app.conf, mode: '0640'}\n",
    "    - copy: {src: motd, dest: /srv/app#/motd, mode: '0644'}\n",
    "    - lineinfile: {path: /srv/settings, line: key# = on, create: true}\n",
];
const OPERATIONS: [&str; 4] = [
    "files.directory('/srv/app#', mode='750')\n",
    "files.template('app.j2', '/srv/app#/app.conf', mode='640')\n",
    "files.put('motd', '/srv/app#/motd', mode='644')\n",
    "files.line('/srv/settings', 'key# = on')\n",
];

/// The same state, written as larger plans are.
const STRUCTURED: &str = r#"
targets: all
sudo: true
vars: {greets: true}
steps:
  - foreach: range(10)
    file: {path: "/srv/app{{ item }}", state: directory, mode: '0750'}
  - id: settings
    steps:
      - foreach: range(10)
        template: {src: app.j2, dest: "/srv/app{{ item }}/app.conf", mode: '0640'}
    on_change:
      - run: touch /srv/reloaded
  - if: vars.greets and not steps.settings.changed
    foreach: range(10)
    copy: {src: motd, dest: "/srv/app{{ item }}/motd", mode: '0644'}
  - foreach: range(10)
    plan: key.yaml
    with: {name: "key{{ item }}"}
"#;
const INCLUDED: &str = r#"
params: {name: {type: string}}
steps:
  - line: {path: /srv/settings, line: "{{ params.name }} = on"}
"#;

fn numbered(kinds: &[&str]) -> String {
    kinds.iter().flat_map(|kind| (0..EACH).map(|n| kind.replace('#', &n.to_string()))).collect()
}

struct Work<'a> {
    bench: &'a Bench<'a>,
    fleet: Fleet,
}

impl<'a> Work<'a> {
    /// Starts the hosts, and brings them to the wanted state. That also fills the caches and makes the journal.
    fn new(bench: &'a Bench, hosts: usize) -> Result<Self> {
        let builder = Fleet::builder().hosts(hosts).own_files().sudo(Sudo::NoPassword);
        let work = Self { bench, fleet: bench.start(builder, true)? };
        bench.write("app.j2", &"workers = {{ 2 * 4 }}\n".repeat(40))?;
        bench.write("motd", &"Authorised use only.\n".repeat(40))?;
        bench.write("plain.yaml", &format!("targets: all\nsteps:\n{}", numbered(&STEPS)))?;
        bench.write("structured.yaml", STRUCTURED)?;
        bench.write("key.yaml", INCLUDED)?;
        work.changing(|| work.sortie("plain.yaml"))?;
        Ok(work)
    }

    fn on_each(&self, script: &str) -> Vec<String> {
        self.fleet.hosts().iter().map(|host| host.sh(script)).collect()
    }

    /// Empties the hosts, and fails unless `tool` then brings each to the wanted state.
    fn changing(&self, tool: impl Fn() -> Result<Sample>) -> Result<Sample> {
        self.on_each("rm -rf /srv; install -d -o ops /srv");
        let sample = tool()?;
        let found = self.on_each(
            "cd /srv; stat -c %a app? app?/app.conf app?/motd; sort -u app?/*; cat settings",
        );
        let wanted = numbered(&["750\n", "640\n", "644\n"])
            + "Authorised use only.\nworkers = 8\n"
            + &numbered(&["key# = on\n"]);
        match found.iter().find(|found| found.trim_end() != wanted.trim_end()) {
            Some(found) => Err(format!("a host was left with {found:?}").into()),
            None => Ok(sample),
        }
    }

    /// Fails if `tool` changes a file.
    fn unchanging(&self, tool: impl Fn() -> Result<Sample>) -> Result<Sample> {
        let state = || self.on_each("find /srv -type f -printf '%p %i %m %T@\\n'");
        let (before, sample) = (state(), tool()?);
        if state() == before { Ok(sample) } else { Err("it wrote files".into()) }
    }

    fn sortie(&self, words: &str) -> Result<Sample> {
        let mut run = self.bench.sortie(&format!("run {words} -i hosts.ini -F ssh_config"));
        self.bench.measure_on(&self.fleet, &mut run)
    }

    /// `ssh HOST true`, for every host at once.
    fn yardstick(&self) -> Contestant<'_> {
        const DRIVER: &str = r#"for host; do ssh -F ssh_config "$host" true & logins="$logins $!"; done
            for login in $logins; do wait "$login"; done"#;
        Contestant::new("`ssh HOST true`", self.bench.settings.runs, || {
            let hosts = self.fleet.hosts().iter().map(|host| host.name());
            let mut logins = self.bench.command("sh");
            self.bench.measure_on(&self.fleet, logins.args(["-ec", DRIVER, "sh"]).args(hosts))
        })
    }

    fn pyinfra(&self) -> Result<Sample> {
        rivals::pyinfra(self.bench, &self.fleet, &numbered(&OPERATIONS))
    }

    fn ansible(&self, strategy: &str) -> Result<Sample> {
        rivals::ansible(self.bench, &self.fleet, &numbered(&TASKS), strategy)
    }
}

pub fn converged(bench: &Bench, table: &mut Table) -> Result<()> {
    let (work, settings) = (&Work::new(bench, 2)?, bench.settings);
    let sortie = |name, words| {
        Contestant::new(name, settings.runs, move || work.unchanging(|| work.sortie(words)))
    };
    let rival = |name, tool: fn(&Work) -> Result<Sample>| {
        Contestant::new(name, settings.rival_runs(), move || work.unchanging(|| tool(work)))
    };
    let [plain, dry, structured, ssh, pyinfra, mitogen, ansible] = race(
        table,
        [
            sortie("sortie", "plain.yaml"),
            sortie("A dry run", "plain.yaml --dry-run"),
            sortie("The structured plan", "structured.yaml"),
            work.yardstick(),
            rival("pyinfra", |work| work.pyinfra()),
            rival("Mitogen", |work| work.ansible("mitogen_linear")),
            rival("Ansible", |work| work.ansible("free")),
        ],
    );
    table.figure("sortie ÷ ssh", ratio(plain, ssh), "×", Target::AtMost(2.0));
    for (name, sample) in [("A dry run", dry), ("The structured plan", structured)] {
        table.figure(&format!("{name} ÷ sortie"), ratio(sample, plain), "×", Target::AtMost(1.3));
    }
    rivals::compare(table, plain, [pyinfra, mitogen, ansible]);
    Ok(())
}

pub fn converged_on_ten(bench: &Bench, table: &mut Table) -> Result<()> {
    let work = Work::new(bench, bench.settings.size(10, 2))?;
    let run = || work.unchanging(|| work.sortie("plain.yaml"));
    let [sortie, ssh] =
        race(table, [Contestant::new("sortie", bench.settings.runs, run), work.yardstick()]);
    table.figure("sortie ÷ ssh", ratio(sortie, ssh), "×", Target::AtMost(2.5));
    Ok(())
}

pub fn bare(bench: &Bench, table: &mut Table) -> Result<()> {
    let (work, settings) = (&Work::new(bench, 2)?, bench.settings);
    let contestant = |name, runs, tool: fn(&Work) -> Result<Sample>| {
        Contestant::new(name, runs, move || work.changing(|| tool(work)))
    };
    let [sortie, ssh, pyinfra, mitogen, ansible] = race(
        table,
        [
            contestant("sortie", settings.runs, |work| work.sortie("plain.yaml")),
            work.yardstick(),
            contestant("pyinfra", settings.rival_runs(), |work| work.pyinfra()),
            contestant("Mitogen", settings.rival_runs(), |work| work.ansible("mitogen_linear")),
            contestant("Ansible", settings.rival_runs(), |work| work.ansible("free")),
        ],
    );
    table.figure("sortie ÷ ssh", ratio(sortie, ssh), "×", Target::AtMost(7.5));
    rivals::compare(table, sortie, [pyinfra, mitogen, ansible]);
    Ok(())
}

pub fn shared(bench: &Bench, table: &mut Table) -> Result<()> {
    let work = Work::new(bench, 2)?;
    let run =
        |journal: &str| work.unchanging(|| work.sortie(&format!("plain.yaml --journal {journal}")));
    super::journal::compare(bench, table, &work.fleet, run)
}
