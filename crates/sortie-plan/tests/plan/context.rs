use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use sortie_plan::{
    Action, Contexts, Decision, HostId, Item, Live, Offline, Program, ScopeId, Site, StepId, decide,
};
use sortie_syntax::{Diagnostic, Value, value};

use crate::support::{project, steps};

/// Each result says whose it is. Facts fail the first time.
struct Run {
    program: Arc<Program>,
    gathered: AtomicBool,
    reads: AtomicUsize,
}

impl Live for Run {
    fn result(&self, step: StepId, host: HostId, items: &[u32]) -> Value {
        self.reads.fetch_add(1, Ordering::SeqCst);
        let whose =
            format!("{}@{}{items:?}", self.program[step].key, self.program.inventory.name(host));
        Value::from_pairs([("stdout", whose)])
    }

    fn facts(&self, host: HostId) -> Value {
        if self.gathered.swap(true, Ordering::SeqCst) {
            return Value::from_pairs([("arch", "arm")]);
        }
        Offline.facts(host)
    }

    fn secret(&self, scope: ScopeId, name: &str) -> Value {
        Value::from(format!("{name} of {}", scope.0))
    }

    fn run(&self) -> Value {
        Value::from_pairs([("id", "r1")])
    }
}

fn run(program: &Arc<Program>) -> Arc<Run> {
    Arc::new(Run { program: Arc::clone(program), gathered: false.into(), reads: 0.into() })
}

fn live(program: &Arc<Program>) -> Contexts {
    Contexts::new(Arc::clone(program), run(program))
}

fn site(contexts: &Contexts, key: &str, host: &str, items: &[&str]) -> Site {
    let program = contexts.program();
    let items =
        (5..).zip(items).map(|(index, &value)| Item { index, value: value.into() }).collect();
    Site { items, ..Site::new(program.find(key).unwrap(), program.inventory.find(host).unwrap()) }
}

fn print(contexts: &Contexts, key: &str, host: &str, items: &[&str]) -> Result<String, Diagnostic> {
    print_at(contexts, site(contexts, key, host, items))
}

fn print_at(contexts: &Contexts, site: Site) -> Result<String, Diagnostic> {
    let Action::Print(data) = &contexts.program()[site.step].action else { panic!() };
    Ok(value::display(&value::resolve(&data.evaluate(&contexts.at(site))?)?))
}

#[test]
fn results_are_this_hosts_or_the_only_hosts() {
    let program = steps(
        "{id: a, run: x}, {id: m, targets: 'db[0]', run: x}, {id: e, targets: spare, run: x},
         {id: p, print: '{{ steps.a.stdout }} {{ steps.m.stdout }} {{ steps.e.skipped }} {{ steps.a }}'},
         {id: q, print: '{{ steps.a.hosts | list }} {{ steps.a.hosts.web3.stdout }}'}",
    )
    .program();
    let contexts = live(&program);
    assert_eq!(
        print(&contexts, "p", "web2", &[]).unwrap(),
        r#"a@web2[] m@db1[] true {"stdout": "a@web2[]"}"#
    );
    assert_eq!(print(&contexts, "q", "web1", &[]).unwrap(), r#"["web1", "web2", "web3"] a@web3[]"#);
    let offline = Contexts::new(program, Arc::new(Offline));
    assert_eq!(print(&offline, "p", "web1", &[]).unwrap_err().code, "run::decided_at_run_time");
}

#[test]
fn vars_follow_the_host_and_the_item_and_keep_no_failure() {
    let plan = "targets: web
vars: {name: '{{ host.name }}', both: '{{ vars.name }}/{{ n }}', arch: '{{ facts.arch }}', lb: '{{ hosts(\"lb\")[0].name }}'}
steps:
  - {id: f, print: '{{ vars.arch }} {{ vars.lb }} {{ run.id }}'}
  - foreach: [x]
    as: n
    steps: [{id: a, run: x}, {id: p, foreach: [y], print: '{{ vars.both }} {{ item }} {{ steps.a.stdout }}'}]";
    let contexts = live(&project(plan).program());
    assert_eq!(print(&contexts, "p", "web1", &["x", "y"]).unwrap(), "web1/x y a@web1[5]");
    let mut next = site(&contexts, "p", "web1", &["z", "y"]);
    next.items[0].index += 1;
    assert_eq!(print_at(&contexts, next).unwrap(), "web1/z y a@web1[6]");
    assert_eq!(print(&contexts, "p", "web2", &["x", "y"]).unwrap(), "web2/x y a@web2[5]");
    assert_eq!(print(&contexts, "f", "web1", &[]).unwrap_err().code, "run::decided_at_run_time");
    assert_eq!(print(&contexts, "f", "web1", &[]).unwrap(), "arm lb1 r1");

    let program = Arc::clone(contexts.program());
    drop(contexts);
    assert_eq!(Arc::strong_count(&program), 1, "a cached value holds the contexts");
}

#[test]
fn an_included_plan_has_its_own_names() {
    let inner = "params: {word: {}}
secrets: {s: {env: S}}
vars: {v: '{{ params.word }}!'}
outputs: {out: '{{ steps.a.stdout }} {{ vars.v }}'}
steps: [{id: a, run: x}, {id: p, print: '{{ vars.v }} {{ secrets.s }}'}]";
    let caller = steps(
        "{id: x, foreach: [i], plan: inner.yaml, with: {word: '{{ item }}-{{ host.name }}'}}",
    );
    let contexts = live(&caller.file("inner.yaml", inner).program());
    assert_eq!(print(&contexts, "x/p", "web1", &["i"]).unwrap(), "i-web1! s of 1");
    assert_eq!(print(&contexts, "x/p", "web1", &["j"]).unwrap(), "j-web1! s of 1");
    let Site { host, items, .. } = site(&contexts, "x", "web2", &["i"]);
    let outputs = contexts.outputs(ScopeId(1), host, items).unwrap();
    assert_eq!(value::display(&outputs), r#"{"out": "x/a@web2[5] i-web2!"}"#);
}

#[test]
fn only_a_run_knows_the_time() {
    let plan = "targets: web
vars: {stamp: '{{ now(fmt=\"%s%N\") }}'}
steps: [{id: p, print: '{{ vars.stamp }}'}, {id: x, plan: inner.yaml, with: {stamp: '{{ vars.stamp }}'}}]";
    let inner = "params: {stamp: {}}\nsteps: [{id: p, print: '{{ params.stamp }}'}]";
    let program = project(plan).file("inner.yaml", inner).program();
    let (contexts, offline) = (live(&program), Contexts::new(program, Arc::new(Offline)));
    let [outer, inner] = ["p", "x/p"].map(|key| print(&contexts, key, "web1", &[]).unwrap());
    assert_eq!(outer, inner);
    for key in ["p", "x/p"] {
        assert_eq!(print(&offline, key, "web1", &[]).unwrap_err().code, "run::decided_at_run_time");
    }
}

#[test]
fn if_goes_before_foreach_unless_it_reads_the_item() {
    let program = steps(
        "{id: a, if: host.vars.port is defined, foreach: '{{ [host.vars.port] }}', run: x},
         {id: b, if: item.value > 1, foreach: {x: 1, y: 2}, run: x}, {id: c, if: true, run: x}",
    )
    .program();
    let contexts = live(&program);
    let decision = |key, host| match decide(&contexts, &site(&contexts, key, host, &[])).unwrap() {
        Decision::Each(items) => {
            items.iter().map(|(item, holds)| format!("{} {holds};", value::display(item))).collect()
        }
        other => format!("{other:?}"),
    };
    assert_eq!(
        [decision("a", "web1"), decision("a", "web3"), decision("c", "web1")],
        ["81 true;", "Skip", "Run"]
    );
    assert_eq!(
        decision("b", "web1"),
        r#"{"key": "x", "value": 1} false;{"key": "y", "value": 2} true;"#
    );
}

#[test]
fn a_cycle_hidden_behind_an_expression_is_an_error() {
    let plan =
        "targets: web\nvars: {key: a, a: '{{ vars[vars.key] }}'}\nsteps: [{print: '{{ vars.a }}'}]";
    assert_eq!(project(plan).codes(), ["var_cycle"]);
}

#[test]
fn a_definition_that_reads_no_item_is_evaluated_once_for_a_loop() {
    let plan = project(
        "targets: 'web[0]'
vars: {list: '{{ steps.a.stdout | list }}', lazy: '{{ [steps.a] }}', own: '{{ [item] + vars.list }}'}
steps:
  - {id: a, run: x}
  - {id: list, foreach: [0], print: '{{ vars.list[item] }}'}
  - {id: lazy, foreach: [0], print: '{{ vars.lazy | length }}'}
  - {id: own, foreach: [0], print: '{{ vars.own[0] }}'}
  - {id: inner, plan: inner.yaml, with: {list: '{{ steps.a.stdout | list }}'}}",
    )
    .file(
        "inner.yaml",
        "params: {list: []}\nsteps: [{id: p, foreach: [0], print: '{{ params.list[item] }}'}]",
    );
    let program = plan.program();
    let run = run(&program);
    let contexts = Contexts::new(Arc::clone(&program), run.clone());
    let printed = |key| {
        let step = program.find(key).unwrap();
        let Action::Print(data) = &program[step].action else { panic!() };
        let each = (0..2).map(|index| {
            let items = vec![Item { index, value: index.into() }];
            let site = Site { items, ..Site::new(step, program.hosts[0]) };
            value::display(&data.evaluate(&contexts.at(site)).unwrap())
        });
        (each.collect::<String>(), run.reads.swap(0, Ordering::SeqCst))
    };
    assert_eq!(printed("list"), ("a@".to_owned(), 1));
    assert_eq!(printed("inner/p"), ("a@".to_owned(), 1));
    assert_eq!(printed("own"), ("01".to_owned(), 1));
    assert_eq!(printed("lazy").0, "11");
    drop(contexts);
    assert_eq!(Arc::strong_count(&run), 1, "a kept value keeps the run alive");
}
