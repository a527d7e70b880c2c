use std::sync::Arc;

use serde_json::json;
use sortie_inventory::{FactNeeds, HostId, Inventory, Selector};
use sortie_syntax::{Source, Span, Value, value};

use crate::support::{load, names, select};

fn fleet() -> Arc<Inventory> {
    load(
        r#"
[web]
web1 rack=r1 cores=4 role=web-front
web2 rack=r4 cores=16 role=web-back tags="['blue', 'eu']"
web3 cores="'8'" live=True url=http://x:80/a/
[db]
db2 rack=r1 cloud="{'zone': {'id': 2}}" id=9007199254740993
db1 rack="{{ 'r' ~ 4 }}" note="two words"
[canary]
web3
[prod]
web2
web3
db1
[six]
2001:db8::a
[none]
"#,
    )
    .unwrap()
}

fn parse(text: &str) -> Selector {
    Selector::parse(text, None).unwrap()
}

#[test]
fn the_selector_table() {
    let inventory = fleet();
    for (selector, expected) in [
        ("web", "web1 web2 web3"),
        ("db1", "db1"),
        ("all", "web1 web2 web3 db2 db1 2001:db8::a"),
        ("none", ""),
        ("none[0]", ""),
        ("localhost", "localhost"),
        ("localhost, db1", "db1 localhost"),
        ("(localhost or db) and not db2", "db1 localhost"),
        ("not web and not db", "2001:db8::a"),
        ("*1", "web1 db1"),
        ("web?", "web1 web2 web3"),
        ("web[1-2]", "web1 web2"),
        ("web[1,3]", "web1 web3"),
        (r"/b\d$/ and not web", "db2 db1"),
        ("/^(web1|db2)$/", "web1 db2"),
        ("~(web|db)1:!web", "db1"),
        ("db[0]", "db2"),
        ("web[-1]", "web3"),
        ("web[0:1]", "web1 web2"),
        ("web[1:]", "web2 web3"),
        ("web[:0]", "web1"),
        ("web[1:99]", "web2 web3"),
        ("web[5:]", ""),
        ("web[0:-2]", "web1 web2"),
        ("*1[1]", "db1"),
        ("/web/[0]", "web1"),
        ("rack=r4", "web2 db1"),
        ("rack!=r4", "web1 db2"),
        ("web and not rack=r4", "web1 web3"),
        ("rack == r1", "web1 db2"),
        ("cores>=8", "web2 web3"),
        ("cores < 8", "web1"),
        ("cores=4.0", "web1"),
        ("rack>1", ""),
        ("role=/^web/", "web1 web2"),
        ("role!=/back/", "web1"),
        ("tags=eu", "web2"),
        ("tags!=eu", ""),
        ("live=yes", "web3"),
        ("cloud.zone.id=2", "db2"),
        ("note='two words'", "db1"),
        ("url=http://x:80/a/", "web3"),
        ("id=9007199254740992", ""),
        ("nobody=1", ""),
        ("web and prod", "web2 web3"),
        ("canary or db and prod", "web3 db1"),
        ("(canary or db) and rack=r1", "db2"),
        ("not(web or db)", "2001:db8::a"),
        ("db, canary", "web3 db2 db1"),
        ("web:&prod:!canary", "web2"),
        ("!canary:web:db:&prod", "web2 db1"),
        ("web, !canary", "web1 web2"),
        ("!web,!db", "2001:db8::a"),
        ("!web and prod", "db1"),
        ("rack=r1:&web", "web1"),
        ("2001:db8::a", "2001:db8::a"),
        ("six:!2001:db8::a", ""),
        ("web[0]:db[0]", "web1 db2"),
        ("'db1'", "db1"),
    ] {
        assert_eq!(select(&inventory, selector).as_deref(), Ok(expected), "{selector}");
    }
}

#[test]
fn mistakes_are_errors_with_a_hint() {
    let inventory = fleet();
    for (selector, cause) in [
        ("", "empty"),
        ("  ", "empty"),
        ("wbe", "did you mean `web`"),
        ("all and not canry", "did you mean `canary`"),
        ("web:!nothing", "the groups are all, web"),
        ("x*", "no host matches"),
        ("pro*", "did you mean `prod`"),
        ("/x/", "no host matches"),
        ("db[2]", "the last is 1"),
        ("db[-3]", "the last is 1"),
        ("web[1-40]", "not a range"),
        ("web[1,4]", "no group or host `web4`"),
        ("we[1:2]", "did you mean `web`"),
        ("web[01:03]", "a range of names as web[01-20]"),
        ("web db", "expected `and`"),
        ("web and", "expected a host"),
        ("web,", "expected a host"),
        ("not", "expected a host"),
        ("(web", "expected `)`"),
        ("web)", "closes nothing"),
        ("/(/", "unclosed group"),
        ("/web", "must end with"),
        ("//", "empty"),
        ("~", "empty"),
        ("rack=", "no value"),
        ("rack= and web", "no value"),
        ("rack='r", "not closed"),
        ("cores>many", "numbers"),
        ("facts.os.famly=x", "did you mean `os.family`"),
        (&"(".repeat(10_000), "64 deep"),
        (&"!".repeat(10_000), "64 deep"),
    ] {
        let error = select(&inventory, selector).unwrap_err();
        assert!(format!("{error} {:?}", error.help).contains(cause), "{selector}: {error:?}");
    }
    let hint = |text| parse(text).nothing_selected(&inventory).help.unwrap();
    assert_eq!(hint("web and rakc=r1"), "no host has `rakc`; did you mean `rack`?");
    assert_eq!(hint("role=web-frnt"), "did you mean `role=web-front`?");
}

#[test]
fn an_error_points_into_the_file() {
    let source = Source::new("plan.yaml", "targets: \"web and canry\"\n");
    let selector = Selector::parse("web and canry", Some(&Span::new(&source, 9..24))).unwrap();
    let label = selector.select(&fleet()).unwrap_err().labels.remove(0);
    assert_eq!((label.file.as_str(), label.column, label.end_column), ("plan.yaml", 19, 24));
}

#[test]
fn facts_are_asked_only_of_hosts_that_the_rest_leaves_open() {
    let inventory = fleet();
    let facts = |host: HostId| -> Option<Value> {
        let facts = match inventory.name(host) {
            "web1" => {
                json!({"os": {"family": "debian"}, "cpus": 2, "classes": ["apache::mod", "dev_server"]})
            }
            "web2" => {
                json!({"os": {"family": "redhat"}, "cpus": 8, "classes": [], "facter": {"virtual": "kvm"}})
            }
            "web3" => return None,
            other => panic!("{other} was asked"),
        };
        Some(value::from_json(&facts))
    };
    for (text, may_match, undecided, decided) in [
        (
            "db1 or web and facts.os.family=debian",
            "web1 web2 web3 db1",
            "web1 web2 web3",
            "web1 db1",
        ),
        ("not facts.cpus<4 and web:!web1", "web2 web3", "web2 web3", "web2"),
        ("web and (rack=r4 or class=apache::mod)", "web1 web2 web3", "web1 web3", "web1 web2"),
        ("class=/dev_/ and web", "web1 web2 web3", "web1 web2 web3", "web1"),
        (
            "web and class!=dev_server and facts.facter.virtual=kvm",
            "web1 web2 web3",
            "web1 web2 web3",
            "web2",
        ),
    ] {
        let selection = parse(text).select(&inventory).unwrap();
        assert_eq!(names(&inventory, &selection.hosts), may_match, "{text}");
        assert_eq!(names(&inventory, &selection.undecided), undecided, "{text}");
        assert_eq!(
            names(&inventory, &parse(text).decide(&inventory, &facts).unwrap()),
            decided,
            "{text}"
        );
    }
    assert!(!parse("web and rack=1").needs_facts().any());
    assert_eq!(
        parse("class=a or facts.facter.b=c").needs_facts(),
        FactNeeds { system: false, facter: true, classes: true }
    );
}

#[test]
fn filters_keep_positions() {
    let inventory = fleet();
    let prod = inventory.members("prod").unwrap();
    let filter =
        |selector: Selector| names(&inventory, &selector.filter(&inventory, prod).unwrap().hosts);
    assert_eq!(filter(parse("web[0:1]")), "web2");
    assert_eq!(filter(parse("web:!canary").negated()), "web3 db1");
    assert_eq!(filter(Selector::union([parse("web"), parse("!canary"), parse("db")])), "web2 db1");
}

#[test]
fn a_variable_is_read_only_where_it_matters() {
    let inventory = load("[a]\ngood v=1\n[b]\nbad v={{nope}}").unwrap();
    assert_eq!(select(&inventory, "v=1 and not b").unwrap(), "good");
    assert!(select(&inventory, "v=1").is_err());
}

#[test]
fn backwards_slices_and_huge_patterns_are_errors() {
    let inventory = load("[web]\nw[1:4]").unwrap();
    let error = |selector: &str| select(&inventory, selector).unwrap_err().message;
    assert!(error("web[3:1]").contains("ends before it starts"));
    assert!(error("web[-1:-2]").contains("ends before it starts"));
    assert_eq!(select(&inventory, "web[2:-1], web[-4:0], web[9:]").unwrap(), "w1 w3 w4");
    assert!(error(&"?".repeat(300_000)).contains("bad glob"));
    assert!(error(&format!("w[{}1-2]", "0".repeat(70_000))).contains("not a range"));
}

#[test]
fn a_negation_that_would_add_to_a_list_is_refused() {
    let inventory = fleet();
    for selector in [
        "web, not canary",
        "not canary, web",
        "web:not(canary)",
        "not web, not db",
        "web, !canary and prod",
        "prod and (web, not canary)",
    ] {
        assert_eq!(select(&inventory, selector).unwrap_err().code, "selector::ambiguous");
    }
    let help = select(&inventory, "web, db, not canary").unwrap_err().help.unwrap();
    let spellings: Vec<_> = help.split('`').skip(1).step_by(2).collect();
    assert_eq!(spellings, ["(web or db) and not canary", "(web or db) or not canary"]);
    for (selector, expected) in [
        ("not web, !db", "2001:db8::a"),
        ("canary, (not web and not six)", "web3 db2 db1"),
        ("web, &not canary", "web1 web2"),
    ] {
        assert_eq!(select(&inventory, selector).as_deref(), Ok(expected), "{selector}");
    }
}
