//! The keywords of ssh_config.

use std::collections::HashSet;
use std::sync::LazyLock;

/// The keywords that `Settings` reads. Each is honoured, or refused if it asks for something unsupported.
const READ: &str = "addressfamily batchmode bindaddress bindinterface canonicaldomains canonicalizefallbacklocal \
    canonicalizehostname canonicalizemaxdots canonicalizepermittedcnames casignaturealgorithms certificatefile \
    checkhostip ciphers clearallforwardings compression connectionattempts connecttimeout dynamicforward \
    exitonforwardfailure forwardagent globalknownhostsfile hashknownhosts hostkeyalgorithms hostkeyalias hostname \
    identitiesonly identityagent identityfile ignoreunknown kbdinteractiveauthentication kexalgorithms \
    knownhostscommand localforward macs nohostauthenticationforlocalhost numberofpasswordprompts \
    passwordauthentication port preferredauthentications proxycommand proxyjump proxyusefdpass \
    pubkeyacceptedalgorithms pubkeyauthentication refuseconnection rekeylimit remotecommand remoteforward \
    requiredrsasize revokedhostkeys serveralivecountmax serveraliveinterval setenv stricthostkeychecking tag tunnel \
    user userknownhostsfile";

/// Other ways to log in or to trust a host, settings for an interactive `ssh`, and keywords that OpenSSH itself
/// ignores.
const IGNORED: &str = "addkeystoagent afstokenpassing applemultipath channeltimeout cipher compressionlevel \
    controlmaster controlpath controlpersist enableescapecommandline enablesshkeysign escapechar fallbacktorsh \
    fingerprinthash forkafterauthentication forwardx11 forwardx11timeout forwardx11trusted gatewayports \
    globalknownhostsfile2 gssapiauthentication gssapiclientidentity gssapidelegatecredentials gssapikexalgorithms \
    gssapikeyexchange gssapirenewalforcesrekey gssapiserveridentity gssapitrustdns hostbasedacceptedalgorithms \
    hostbasedauthentication hostbasedkeytypes ipqos kbdinteractivedevices keepalive kerberosauthentication \
    kerberostgtpassing localcommand loglevel logverbose obscurekeystroketiming permitlocalcommand permitremoteopen \
    pkcs11provider protocol requesttty rhostsauthentication rhostsrsaauthentication rsaauthentication \
    securitykeyprovider sendenv sessiontype smartcarddevice stdinnull streamlocalbindmask streamlocalbindunlink \
    syslogfacility tcpkeepalive tunneldevice updatehostkeys useblacklistedkeys usekeychain useprivilegedport \
    userknownhostsfile2 useroaming usersh verifyhostkeydns versionaddendum visualhostkey warnweakcrypto xauthlocation";

pub(super) fn is_known(keyword: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> =
        LazyLock::new(|| READ.split(' ').chain(IGNORED.split(' ')).collect());
    KNOWN.contains(keyword)
}

/// Follows OpenSSH's and Debian's renamings.
pub(super) fn current_name(keyword: &str) -> &str {
    match keyword {
        "challengeresponseauthentication" | "skeyauthentication" | "tisauthentication" => {
            "kbdinteractiveauthentication"
        }
        "dsaauthentication" => "pubkeyauthentication",
        "identityfile2" => "identityfile",
        "protocolkeepalives" | "setuptimeout" => "serveraliveinterval",
        "pubkeyacceptedkeytypes" => "pubkeyacceptedalgorithms",
        "rsaminsize" => "requiredrsasize",
        other => other,
    }
}
