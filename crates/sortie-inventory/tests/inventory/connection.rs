use sortie_inventory::{ConnectionVars, Inventory};
use sortie_syntax::Diagnostic;

use crate::support::{load, select};

fn connection(text: &str, host: &str) -> Result<ConnectionVars, Diagnostic> {
    let inventory = load(text).unwrap();
    inventory.connection(inventory.find(host).unwrap())
}

#[test]
fn settings_come_from_variables_and_templates() {
    let text = r#"
[web]
a:2200 ansible_host="{{ inventory_hostname }}.example.org" ansible_user=x sortie_user=ops ansible_ssh_pass=1.10
[web:vars]
ansible_ssh_private_key_file=~/.ssh/web
sortie_accept_new=yes
ansible_ssh_common_args='-o ProxyCommand="ssh -W %h:%p -q jump" -q -oIdentitiesOnly=yes -J ignored -o "Ciphers a,b"'
"#;
    let vars = connection(text, "a").unwrap();
    assert_eq!(
        (vars.address.as_deref(), vars.port, vars.user.as_deref()),
        (Some("a.example.org"), Some(2200), Some("ops"))
    );
    assert_eq!(
        (vars.password.as_deref(), vars.accept_new, vars.local),
        (Some("1.10"), true, false)
    );
    assert_eq!(
        (vars.proxy_command.as_deref(), vars.proxy_jump),
        (Some("ssh -W %h:%p -q jump"), None)
    );
    assert_eq!(
        vars.options,
        [("IdentitiesOnly".into(), "yes".into()), ("Ciphers".into(), "a,b".into())]
    );
    assert_eq!(vars.key.unwrap().to_str(), Some("~/.ssh/web"));
    let vars = connection("[web]\nops@box", "ops@box").unwrap();
    assert_eq!((vars.user.as_deref(), vars.address.as_deref()), (Some("ops"), Some("box")));
}

#[test]
fn what_cannot_be_honoured_is_an_error() {
    for (line, cause) in [
        ("a ansible_connection=winrm", "`winrm` is not supported"),
        ("a ansible_port=ssh", "not a port"),
        ("a ansible_host=-oProxyCommand=x", "cannot start with `-`"),
        ("a ansible_user=[1]", "must be text"),
        ("a sortie_accept_new=maybe", "true or false"),
        ("a ansible_ssh_common_args='-F other'", "pass the file"),
        ("a ansible_ssh_common_args='-L 1:b:2'", "`-L` is not supported"),
        ("a ansible_ssh_common_args=-o", "needs a value"),
        ("a sortie_via=nope", "no host `nope`"),
        ("a sortie_via=b\nb sortie_via=a", "a -> b -> a"),
    ] {
        let error = connection(line, "a").unwrap_err();
        assert!(error.message.contains(cause), "{line}: {error}");
    }
}

#[test]
fn a_jump_host_does_not_jump_through_itself() {
    let inventory = load("a\njump\n[all:vars]\nsortie_via=jump").unwrap();
    let via = |name| inventory.connection(inventory.find(name).unwrap()).unwrap().via;
    assert_eq!((via("a"), via("jump")), (inventory.find("jump"), None));
}

#[test]
fn the_controller_always_exists_and_is_always_local() {
    assert_eq!((Inventory::empty().len(), Inventory::empty().all().len()), (1, 0));
    for (text, name, all) in [
        ("a\n[all:vars]\nansible_connection=ssh", "localhost", "a"),
        ("localhost\n[all:vars]\nansible_user=ops", "localhost", "localhost"),
        ("localhost:22 ansible_connection=local", "localhost", "localhost"),
        ("localhost:2222", "(controller)", "localhost"),
    ] {
        let inventory = load(text).unwrap();
        assert_eq!(inventory.name(inventory.localhost()), name);
        assert!(inventory.connection(inventory.localhost()).unwrap().local);
        assert_eq!(select(&inventory, "all").unwrap(), all);
    }
    assert!(!connection("localhost:2222", "localhost").unwrap().local);
}

#[test]
fn both_sides_of_an_at_sign_must_be_words() {
    for address in ["ops@", "@web", "ops@-oProxyCommand"] {
        let error = connection(&format!("[a]\nh ansible_host={address}"), "h").unwrap_err();
        assert_eq!(error.message, format!("`{address}` is not a user and an address"));
    }
}

#[test]
fn a_password_is_hidden_whatever_type_it_reads_as() {
    let inventory = load("h ansible_password=12,34").unwrap();
    assert_eq!(inventory.vars_as_written(inventory.all()[0])["ansible_password"], "********");
}

#[test]
fn a_password_is_text_as_written_in_every_source() {
    let passwords = [
        "12#34", "1,2", "True", "None", "yes", "0x1F", "007", "1.10", "1e3", "(1)", r"a\tb", "1+2",
    ];
    for password in passwords {
        let (json, mut texts) = (serde_json::json!(password), Vec::new());
        for name in ["ansible_become_password", "ansible_sudo_pass", "sortie_password"] {
            texts.extend([
                format!("[web]\nh {name}={password} ansible_port=22"),
                format!("h {name}='{password}' ansible_port=22 # note"),
                format!("h {name}=\"'{password}'\" ansible_port=22"),
                format!("h:22\n[all:vars]\n{name} = {password}"),
                format!("h:22\n[all:vars]\n{name}=\"{password}\" # note"),
                format!("all:\n  hosts:\n    h:22:\n      {name}: {password}"),
                format!(
                    r#"{{"all": {{"hosts": {{"h": {{"{name}": {json}, "ansible_port": 22}}}}}}}}"#
                ),
            ]);
        }
        texts.push(format!("h:\n  port: 22\n  passwd: {password}"));
        for text in texts {
            let vars = connection(&text, "h").unwrap();
            assert_eq!(vars.password.or(vars.become_password).as_deref(), Some(password), "{text}");
            assert_eq!(vars.port, Some(22), "{text}");
            assert_eq!(load(&text).unwrap().passwords(), [password], "{text}");
        }
    }
    let password = |text: &str| connection(text, "h").unwrap().password;
    assert_eq!(
        password(r#"{"all": {"hosts": {"h": {"ansible_password": 1.50}}}}"#).unwrap(),
        "1.50"
    );
    assert_eq!(password("h\n[all:vars]\npw=12#34\nansible_password={{ pw }}").unwrap(), "12#34");
    assert_eq!(password("h pw='12#34' ansible_password='{{ pw }}'").unwrap(), "12#34");
    assert_eq!(password("h\n[all:vars]\nansible_password='it\\'s\\\\'").unwrap(), r"it's\");
    assert_eq!(password("all:\n  hosts:\n    h: {ansible_password: null}"), None);
}

#[test]
fn what_looks_like_a_comment_in_a_password_gets_a_warning_that_does_not_show_it() {
    let inventory = load("h\n[all:vars]\nansible_password=1234 # old x=tail").unwrap();
    assert_eq!(inventory.passwords(), ["1234 # old x=tail"]);
    let warnings = format!("{:?}", inventory.warnings());
    assert!(
        warnings.contains("hosts:3: the `#` is part") && !warnings.contains("tail"),
        "{warnings}"
    );
}
