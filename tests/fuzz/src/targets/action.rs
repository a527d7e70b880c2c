//! State actions: any arguments and any answer of a host give a change or an error, and a change's script has no open
//! quote. The input is a step on one line, and then the answer.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use sortie_actions::{ALL, Answer, Change, CompareContext, SourceReader, StepContext, prepare};
use sortie_inventory::{Inventory, InventorySource, LoadOptions};
use sortie_plan::{Action, CompileOptions, Contexts, Offline, PathGuard, Plan, Site, compile};
use sortie_syntax::Source;

use crate::Target;

#[rustfmt::skip]
pub const ACTION: Target = Target {
    name: "action",
    check,
    samples: &[
        "file: {path: /a, mode: 'u=rwX,g+s-w,o=g', recurse: true}\npath /a\0stat 41ed 0 0 1\0entries 81a4 0 0 4 ./x//\n\0",
        "cron: {name: a, schedule: '*/5 1-3 * jan mon', command: 'a % b'}\nuser u\0content\0#Ansible: a\n@daily x\n",
        "mount: {path: /a, src: b, type: c}\nreal_path /a\0mounts b /a c ro 0 0\0fstab b /a\\040 c d\0path /f\0stat 81a4 0 0 1\0content\0b /a c",
        "sysctl: {name: a.b/c, value: 1 2}\nlive 1\0file /etc/sysctl.d/a\n-a/b.c = 3\0path /f\0stat 81a4 0 0 1\0content\0a.b/c=1",
        "git: {repo: 'https://a:b@c/d', dest: /a, ref: v}\nhead 12\0modified  M é\0refs ref: refs/heads/v\tHEAD\n1\trefs/heads/v\n\0",
        "http: {url: 'https://a@b:1/c?d#e', headers: {A: b}}\nstatus 200\0headers HTTP/1.1 200\r\nContent-Type: json\r\n\0content\0{}",
        "download: {url: 'http://a/b%20c', dest: /a/, checksum: 'md5:d41d8cd98f00b204e9800998ecf8427e'}\npath /a\0",
        "find: {path: /a, match: b, older_than: 1s}\nnow 5\0entries 81a4 0 0 4 1:a:b:/a/b//\n\0",
        "replace: {path: /a, match: '^(?P<a>.)(?=b)', with: '\\g<a>\\1'}\npath /a\0stat 81a4 0 0 1\0content\0ab\r\n",
        "snippet: {path: /a, name: n, content: x, after: a}\npath /a\0stat 81a4 0 0 1\0content\0# BEGIN n\n# END n",
        "unpack: {host_src: /a, dest: /b, strip: 1}\npath /a\0stat 81a4 0 0 1\0entries 41ed 0 0 1 ./d//\na1ff 0 0 1 ./d/l//\n\0link ./d/l//x\0",
    ],
    words: &["\0", "\n", "\r\n", "//\n", " ", ":", ",", "-", "/", "..", "é", "%", "\\", "#", "''", "-9223372036854775808", "content\0"],
};

static INVENTORY: LazyLock<Arc<Inventory>> = LazyLock::new(|| {
    let source = InventorySource::Stdin(Source::new("hosts", "a\n"));
    Arc::new(Inventory::load(&[source], &LoadOptions::default()).expect("a valid inventory"))
});

fn check(bytes: &[u8]) -> bool {
    let (step, answer) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').unwrap_or(0));
    let text = format!("targets: a\nsteps:\n- id: it\n  {}\n", String::from_utf8_lossy(step));
    let Ok(plan) = Plan::parse(Source::new("plan.yaml", text), Path::new("/none"), &ALL) else {
        return false;
    };
    let options = CompileOptions::default();
    let Ok(program) = compile(&plan, &Default::default(), &INVENTORY, &options) else {
        return false;
    };
    let Some(id) = program.find("it") else { return false };
    let action = &program[id].action;
    let (Action::State(call), None) = (action, action.local_source()) else { return false };
    let step = StepContext {
        is_simulated: false,
        sources: SourceReader {
            sources: Arc::default(),
            step: Default::default(),
            host: "a".into(),
            is_early: false,
        },
        guard: PathGuard {
            contexts: Contexts::new(program.clone(), Arc::new(Offline)),
            marked: Arc::default(),
            site: Site::new(id, program.hosts[0]),
            caller: None,
        },
        cwd: None,
    };
    let Ok(first) = prepare(call, &step) else { return false };
    let (answer, context) =
        (Answer::new(answer[1.min(answer.len())..].to_vec()), CompareContext::default());
    let following = first.then(&answer).unwrap_or_default();
    for action in [first].into_iter().chain(following) {
        _ = (action.probe(), action.value(&answer), action.check(&answer, &context));
        if let Ok(Some(Change::Commands(commands))) = action.compare(&answer, &context) {
            let text = commands.text();
            assert!(shlex::split(&text).is_some(), "{text}");
        }
    }
    true
}
