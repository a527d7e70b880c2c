//! Our reading of ssh_config against OpenSSH's own, which `ssh -G` prints without connecting.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{Config, Line, NewKeys, Proxy, Query, Settings};
use crate::ssh::account::Account;
use crate::{ConnectError, ConnectOptions, Stage};

/// A home folder whose `.ssh/config` is the given text, with `@HOME@` filled in.
struct Home(TempDir);

impl Home {
    fn with(config: &str) -> Self {
        let home = Self(TempDir::new().unwrap());
        home.write(".ssh/config", config);
        home
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("@HOME@", self.0.path().to_str().unwrap())).unwrap();
    }

    fn settings(&self, alias: &str, options: &[Line]) -> Result<Settings, ConnectError> {
        let account = Account::current(&ConnectOptions::isolated(self.0.path()));
        let query = Query { alias, user: None, port: None, options };
        let resolves = |name: &str| name == "web.b.test.";
        Config { resolves, ..Config::load(&account, None)? }.settings(&account, query)
    }

    fn assert_same_as_openssh(&self, alias: &str) {
        let config = self.0.path().join(".ssh/config");
        let ssh = sortie_fleet::require("ssh", "openssh-client");
        let output = Command::new(ssh).args(["-G", "-F"]).arg(&config).arg(alias).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout).unwrap();
        let text = fs::read_to_string(config).unwrap();
        for (keyword, ours) in as_printed(&self.settings(alias, &[]).unwrap()) {
            // Our defaults for these differ on purpose, or lie in another home folder.
            let own_default =
                ["identityfile", "userknownhostsfile", "serveraliveinterval", "connecttimeout"];
            if own_default.contains(&keyword) && !text.to_lowercase().contains(keyword) {
                continue;
            }
            let theirs: Vec<&str> = printed
                .lines()
                .filter_map(|line| line.strip_prefix(keyword)?.strip_prefix(' '))
                .collect();
            assert_eq!(ours, theirs.join(" "), "{keyword} of {alias} in:\n{text}");
        }
    }
}

fn as_printed(settings: &Settings) -> Vec<(&'static str, String)> {
    let paths = |paths: &[PathBuf]| {
        paths.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let yes_no = |flag: bool| if flag { "yes" } else { "no" }.to_owned();
    let (jump, command) = match settings.proxy.clone() {
        Proxy::None => Default::default(),
        Proxy::Jump(hops) => (hops, String::new()),
        Proxy::Command(command) => (String::new(), command),
    };
    let strict = match settings.host_keys.new_keys {
        NewKeys::Refuse => "ask",
        NewKeys::Record => "accept-new",
        NewKeys::Trust => "false",
    };
    vec![
        ("hostname", settings.host.clone()),
        ("port", settings.port.to_string()),
        ("user", settings.login.user.clone()),
        ("proxyjump", jump),
        ("proxycommand", command),
        ("identityfile", paths(&settings.login.keys)),
        ("certificatefile", paths(&settings.login.certificates)),
        ("identitiesonly", yes_no(settings.login.identities_only)),
        ("passwordauthentication", yes_no(settings.login.methods.contains(&"password"))),
        (
            "kbdinteractiveauthentication",
            yes_no(settings.login.methods.contains(&"keyboard-interactive")),
        ),
        ("userknownhostsfile", paths(&settings.host_keys.user_files)),
        ("hostkeyalias", settings.host_keys.alias.clone().unwrap_or_default()),
        ("hashknownhosts", yes_no(settings.host_keys.hash)),
        ("stricthostkeychecking", strict.to_owned()),
        ("compression", yes_no(settings.compression)),
        ("connecttimeout", settings.connect_timeout.as_secs().to_string()),
        ("serveraliveinterval", settings.alive_interval.unwrap_or_default().as_secs().to_string()),
        ("serveralivecountmax", settings.alive_count.to_string()),
        (
            "rekeylimit",
            format!(
                "{} {}",
                settings.rekey_bytes.unwrap_or(0),
                settings.rekey_time.unwrap_or_default().as_secs()
            ),
        ),
    ]
}

#[test]
#[ignore = "needs ssh"]
fn settings_are_those_of_openssh() {
    let configurations = [
        "",
        "User first\nHost web\n User second\n Port 2\nHost *\n Port 3\n User third",
        "Host *\n Port 3\nHost web\n Port 2",
        "Host w?b* !web2 db\n HostName %h.Example.TEST\n User a\nHost !db\n Port 9",
        "Host web,db\n Port 4\nHost Web\n Port 5",
        "  hOsT=web\r\n\tPORT = 7\r\n user \"a\" # why\r\n\r\n# Port 8\r\n",
        "Host web\n Port 5\nMatch host nothing\n User leaked\nMatch all\n Compression yes",
        "Host web\n HostName real\nMatch host real\n Port 6\nMatch originalhost web,db !host db\n User o",
        "Host db\n User dba\nMatch user dba\n Port 5432\nMatch localuser *,!nobody host WEB\n Port 80",
        "Match exec \"test %h = web\"\n Port 11\nMatch !exec \"test %n%p = db22\"\n User other",
        "Host web\n HostName real\nMatch final host real\n Port 12\nHost real\n User second-pass",
        "Match canonical\n Port 13\nMatch !final\n User once",
        "Host web\n IdentityFile /k/a\n IdentityFile \"/k/b c\"\nHost *\n IdentityFile /k/a\n IdentityFile /k/d\\ e",
        "CertificateFile /c/1\nCertificateFile /c/2\nIdentitiesOnly yes\nHostKeyAlias Shared\nHashKnownHosts yes",
        "Host web\n ProxyJump none\nHost db\n ProxyCommand nc gate 22\nHost *\n ProxyJump ops@a:2,b",
        "Host web\n ProxyCommand none\nHost db\n ProxyJump gate\nHost *\n ProxyCommand sh -c \"x  # y\"",
        "UserKnownHostsFile /k/%h-%p-%r-%n /k/%k-%u-%i-%L-%l-%%\nHost web\n HostName real\n Port 4",
        "UserKnownHostsFile /k/%C ${PATH}",
        "ConnectTimeout 1m30s\nServerAliveInterval 2h\nServerAliveCountMax 9\nRekeyLimit 512K 1h",
        "Host web\n StrictHostKeyChecking off\nHost db\n StrictHostKeyChecking accept-new",
        "ChallengeResponseAuthentication no\nPasswordAuthentication no\nGSSAPIAuthentication yes\nSendEnv LANG",
        "IgnoreUnknown Use*,Odd\nUseMagic yes\nOdd 1\nLocalForward 8080 localhost:80\nControlMaster auto",
        "Include @HOME@/conf.d/*.conf @HOME@/missing\nUser after",
        "Host db\n Include @HOME@/conf.d/b.conf\n User still-db\nHost *\n Port 99",
    ];
    for configuration in configurations {
        let home = Home::with(configuration);
        home.write("conf.d/a.conf", "Host web\n Port 21\nHost nothing\n");
        home.write(
            "conf.d/b.conf",
            "Compression yes\nHost *\n Port 23\nHost web\n User included\n",
        );
        home.write("conf.d/.hidden.conf", "Port 1\n");
        for alias in ["web", "web2", "Web", "db"] {
            home.assert_same_as_openssh(alias);
        }
    }
}

#[test]
fn options_beat_the_users_file_which_beats_the_systems() {
    let home = Home::with("\u{feff}Include mine\nPort 1\nIdentityFile ~/key\n");
    home.write(".ssh/mine", "User mine\n");
    home.write("etc/ssh/ssh_config", "Include theirs\nUser system\n");
    home.write("etc/ssh/theirs", "Compression yes\n");
    let settings = home.settings("web", &[Line::option("port", "2").unwrap()]).unwrap();
    assert_eq!(
        (settings.port, settings.login.user.as_str(), settings.compression),
        (2, "mine", true)
    );
    assert_eq!(settings.login.keys, [home.0.path().join("key")]);
}

#[test]
fn a_canonical_name_gets_a_second_pass() {
    let home = Home::with(
        "CanonicalizeHostname yes\nCanonicalDomains a.test b.test\nHost *.b.test\n Port 2\n",
    );
    let found = home.settings("web", &[]).unwrap();
    assert_eq!((found.host.as_str(), found.port), ("web.b.test", 2));
    assert_eq!(home.settings("db", &[]).unwrap().host, "db");
    let strict = [Line::option("CanonicalizeFallbackLocal", "no").unwrap()];
    assert_eq!(home.settings("db", &strict).unwrap_err().stage, Stage::Name);
}

#[test]
fn algorithm_lists_are_edited() {
    let ciphers = |list: &str| {
        Home::with(&format!("Ciphers {list}")).settings("web", &[]).unwrap().algorithms.ciphers
    };
    assert_eq!(*ciphers("aes256-ctr,3des-cbc,aes128-ctr"), ["aes256-ctr", "aes128-ctr"]);
    assert_eq!(*ciphers("-aes*"), ["chacha20-poly1305@openssh.com"]);
    assert_eq!(ciphers("+aes128-cbc")[5..], ["aes256-ctr", "aes128-cbc"]);
    assert_eq!(ciphers("^aes256-ctr")[..2], ["aes256-ctr", "aes128-gcm@openssh.com"]);
    assert_eq!(ciphers("^aes256-ctr").len(), 6);
}

#[test]
fn a_bad_or_unsupported_line_is_named() {
    let cases = [
        ("Prot 22", "Prot is not a known option"),
        ("Port 70000", "Port takes 1 to 65535"),
        ("Port", "Port needs a value"),
        ("User \"a", "quote that is not closed"),
        ("IdentitiesOnly maybe", "takes yes or no"),
        ("StrictHostKeyChecking sometimes", "takes yes, ask"),
        ("IdentityFile /%z", "can't expand %z"),
        ("IdentityFile ${SORTIE_NEVER_SET}/key", "which is not set"),
        ("Match host", "needs a value after"),
        ("Match colour red", "can't test \"colour\""),
        ("Match localnetwork nonsense", "localnetwork needs an `ssh` that knows it"),
        ("Include config", "include itself"),
        ("KexAlgorithms sntrup761x25519-sha512", "leaves no algorithm"),
        ("KnownHostsCommand /bin/keys %H", "is not supported"),
        ("BindInterface eth1", "is not supported"),
        ("RemoteCommand docker exec -i app sh", "is not supported"),
        ("ProxyUseFdpass yes\nProxyCommand nc -F %h %p", "is not supported"),
        ("RemoteForward 1 localhost:1\nExitOnForwardFailure yes", "is not supported"),
    ];
    for (line, expected) in cases {
        let error = Home::with(&format!("# first\n{line}\n")).settings("web", &[]).unwrap_err();
        assert_eq!(error.stage, Stage::Config);
        assert!(
            error.message.contains(".ssh/config:2: ") && error.message.contains(expected),
            "{line}: {error}"
        );
    }
    assert!(Home::with("Host other\n KnownHostsCommand /bin/keys\n").settings("web", &[]).is_ok());
}

#[test]
fn a_name_never_reaches_a_shell_as_code() {
    for config in ["ProxyCommand nc %h %p", "Match exec \"true %n\""] {
        let home = Home::with(config);
        let planted = home.0.path().join("planted");
        for shape in
            ["a;touch\t@", "$(touch\t@)", "`touch\t@`", "a\ntouch\t@", "a>@", "-o@", "a'b", "a&b"]
        {
            let name = shape.replace('@', planted.to_str().unwrap());
            assert!(
                home.settings(&name, &[]).unwrap_err().message.contains("to a shell"),
                "{name}"
            );
        }
        assert!(!planted.exists());
    }
}

#[test]
fn a_name_that_known_hosts_would_read_as_a_pattern_is_refused() {
    for name in ["*", "a,b", "a b", "a\nb", "", "@revoked"] {
        assert_eq!(Home::with("").settings(name, &[]).unwrap_err().stage, Stage::Name, "{name:?}");
    }
}
