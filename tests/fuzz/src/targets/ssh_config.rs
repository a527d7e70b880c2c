//! ssh_config: layout and other hosts' blocks change nothing, the first value wins, and errors are safe to show.

use sortie_remote::Stage;
use sortie_remote::offline::find_route;

use crate::Target;

#[rustfmt::skip]
pub const SSH_CONFIG: Target = Target {
    name: "ssh_config",
    check,
    samples: &[
        "Host web db\n  HostName %h.example\n  Port=2222\n  User \"o ps\"\nHost * !db\n  IdentityFile ~/.ssh/%r@%h:%p\n  ConnectTimeout 1m30s\n",
        "Host gate\n ProxyJump none\nHost web\n ProxyJump ssh://me@gate:2,[2001:db8::a]:22 # two hops\n",
        "Match originalhost web user me\n Tag t\nMatch tagged t !localuser=root\n ProxyCommand nc %h %p\nMatch final host w*\n Port 9\n",
        "CanonicalizeHostname always\nCanonicalDomains no.where b.test\nCanonicalizeMaxDots 1\nMatch canonical host *.test\n User far\n",
        "Ciphers ^aes256-ctr,chacha*\nKexAlgorithms -ecdh*\nHostKeyAlgorithms +ssh-rsa\nRekeyLimit 1.5G 1h\nSetEnv A=1 B='2 3'\n",
        "IgnoreUnknown Odd*\nOddity 1\nStrictHostKeyChecking accept-new\nUserKnownHostsFile %d/a ~/%C\nHostKeyAlias key\nForwardAgent ~/agent\n",
        "AddressFamily inet\nBindAddress 127.0.0.2\nServerAliveInterval 5\nPreferredAuthentications password,publickey\nIdentityAgent none\n",
    ],
    words: &[
        "\nHost ", "\nMatch ", "\nHostName ", "\nPort ", "\nUser ", "\nProxyJump ", "\nProxyCommand ", "\nIdentityFile ", "\nHostKeyAlias ",
        "\nRefuseConnection ", "\nServerAliveInterval ", "\nExitOnForwardFailure yes\nLocalForward ", "\nCanonicalDomains ", "host ", "all", "final",
        "web", "gate", "none", "yes", "=", "#", "%", "%h", "%h%h%h%h%h%h%h%h", "%n", "%r", "%j", "%%", "${", "}", "$", "~", "!", "*", "?", ",", "+", "^", "-", "@", ":", "[", "]",
        ".", "1", "65536", "4294967295", "w", "G", "$(id)",
    ],
};

fn check(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    let Some(route) = find_route(text, "web") else { return false };
    let laid_out: String = text.lines().map(|line| format!("\t {line} \r\n")).collect();
    assert_eq!(find_route(&format!("\u{feff}{laid_out}# end"), "web").as_ref(), Some(&route));
    let hops = match route {
        Ok(hops) => hops,
        Err(error) => {
            assert!(matches!(error.stage, Stage::Config | Stage::Name) && !error.transient);
            assert!(!error.message.contains(char::is_control), "{:?}", error.message);
            if let Some(place) = error.message.strip_prefix("config:") {
                let number = place.split(':').next().and_then(|it| it.parse::<usize>().ok());
                let line = number.and_then(|number| text.lines().nth(number - 1));
                assert!(line.is_some_and(|line| !line.trim().is_empty()), "{error}");
            }
            return false;
        }
    };
    for hop in &hops {
        // In known_hosts, such a name would stand for other hosts.
        assert!(!hop.host.is_empty() && !hop.host.contains([' ', '\n', ',', '*', '?', '!', '#']));
        assert!(hop.port != 0 && !hop.user.is_empty());
    }
    let for_another =
        format!("{text}\nHost a.name.that.no.input.has\nPort 1\nUser x\nNoSuchKeyword 1\n");
    assert_eq!(find_route(&for_another, "web").and_then(Result::ok).as_ref(), Some(&hops));
    if let Some(Ok(hops)) = find_route(&format!("Port 7\nUser first\n{text}"), "web") {
        assert_eq!((hops[0].port, hops[0].user.as_str()), (7, "first"));
    }
    true
}
