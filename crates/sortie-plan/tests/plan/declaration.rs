//! A made-up action, which shows that a declaration is all that this crate needs.

use std::sync::{Arc, LazyLock};

use serde_json::json;
use sortie_plan::{
    Action, Actions, Arguments, Checks, Contexts, Declaration, Effect, GuardedPath, LocalSource,
    Offline, PathGuard, Site, SourceKind, arguments, schema, words,
};

use crate::support::{Project, step, steps};

arguments! {
    struct Unpack {
        /// The local archive.
        #[argument(shorthand, known_as(&["src"]))]
        archive: LocalSource,
        /// The folder on the host.
        into: Option<GuardedPath>,
        /// The default is `tar`.
        format: Format = Format::Tar,
        /// Empty the folder first.
        clean: bool = false,
    }
}

words!(Format { Tar = "tar", Zip = "zip" });

fn check(step: &mut Checks) {
    step.only_with(&["clean"], "into");
    if step.fixed("clean") == Some(true) {
        step.deletes();
    }
}

static ACTIONS: LazyLock<Actions> = LazyLock::new(|| {
    Actions::new([Declaration {
        name: "unpack",
        help: "Unpack an archive on the host.",
        known_as: &["unarchive"],
        arguments: Unpack::declare(),
        check,
        effect: |_| Effect::NotIdempotent,
        shows_diff: false,
    }])
});

fn unpacking(list: &str) -> Project {
    let mut project = steps(list).file("site.tar", "");
    project.actions = &ACTIONS;
    project
}

#[test]
fn a_declared_action_is_parsed_and_evaluated_for_a_host() {
    let project = unpacking("{id: a, unpack: {archive: site.tar, into: '/srv/{{ host.name }}'}}");
    let program = project.program();
    let Action::State(call) = &step(&program, "a").action else { panic!() };
    let guard = PathGuard {
        contexts: Contexts::new(program.clone(), Arc::new(Offline)),
        marked: Arc::default(),
        site: Site::new(program.find("a").unwrap(), program.hosts[1]),
        caller: None,
    };
    let Unpack { archive, into, format, clean } = call.evaluate(&guard).unwrap();
    assert_eq!(archive.path, project.path("site.tar"));
    assert_eq!((into.unwrap().text.as_str(), format, clean), ("/srv/web2", Format::Tar, false));
}

#[test]
fn a_declared_action_has_its_mistakes_explained() {
    for (list, explanation) in [
        ("{unpack: {into: /srv}}", "`unpack` needs `archive`"),
        ("{unpack: {src: site.tar}}", "write `archive`"),
        ("{unarchive: site.tar}", "write `unpack`"),
        ("{unpack: {archive: site.tar, format: rar}}", "expected one of tar, zip"),
        ("{unpack: {archive: site.tar, into: [a]}}", "`into`: The folder on the host."),
        ("{unpack: {archive: site.tar, clean: true}}", "`clean` does nothing without `into`"),
        (
            "{unpack: {archive: site.tar, clean: true, into: '/a/{{ \"\" }}/b'}}",
            "component of `into`",
        ),
        ("{copy: {src: site.tar, dest: /x}}", "a step has no key `copy`"),
    ] {
        let said = unpacking(list).rendered();
        assert!(said.contains(explanation), "{list}\n{said}");
    }
}

#[test]
fn a_declared_action_is_in_the_schema() {
    let unpack = &schema(&ACTIONS)["definitions"]["step"]["properties"]["unpack"];
    assert_eq!(unpack["description"], "Unpack an archive on the host.");
    let (map, shorthand) = (&unpack["anyOf"][0], &unpack["anyOf"][1]);
    assert_eq!(map["required"], json!(["archive"]));
    assert_eq!(map["properties"]["format"]["description"], "The default is `tar`.");
    assert_eq!(map["properties"]["format"]["anyOf"][0]["enum"], json!(["tar", "zip"]));
    assert_eq!(shorthand["$ref"], "#/definitions/text");
}

#[test]
fn a_declared_local_file_must_exist_and_is_listed_for_hashing() {
    assert_eq!(unpacking("{unpack: other.tar}").codes(), ["missing_file"]);
    let program = unpacking("{id: a, unpack: site.tar}").program();
    let (path, kind) = step(&program, "a").action.local_source().unwrap();
    assert_eq!((path.source(), kind), ("site.tar", SourceKind::FileOrFolder));
}

#[test]
fn an_action_is_idempotent_only_if_its_declaration_or_its_plan_says_so() {
    let list = "{id: a, unpack: site.tar}, {idempotent: true, steps: [{id: b, unpack: site.tar}]}";
    let program = unpacking(list).program();
    assert_eq!(["a", "b"].map(|key| step(&program, key).idempotent), [false, true]);
}
