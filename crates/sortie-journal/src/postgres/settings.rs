//! How to connect: a URL, completed as libpq would from the `PG*` variables and the password file.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sortie_system::identity;
use tokio_postgres::Config;

use super::password_file::{self, PasswordFileError};
use super::tls::{Tls, Verification};
use super::url::{self, Parameters, UrlError};

/// Each option, and the variable that sets it if the URL does not.
const OPTIONS: [(&str, &str); 22] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("tcp_user_timeout", ""),
];
const PATHS: [&str; 4] = ["passfile", "sslrootcert", "sslcert", "sslkey"];
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
const LEASE_VARIABLE: &str = "SORTIE_LEASE_SECONDS";

/// It prints as the server, the user and the database.
#[derive(Clone)]
pub struct PostgresSettings {
    pub(super) config: Config,
    pub(super) tls: Tls,
    pub(super) lease_time: Duration,
    /// What came of reading the password file, for when a login fails.
    pub(super) password_note: Option<String>,
    /// What the URL itself says.
    given: Parameters,
    passwords: Vec<String>,
    shown: String,
}

impl PostgresSettings {
    /// Relative paths in the URL start from `folder`. `variable` reads the environment.
    pub fn new(
        url: &str,
        folder: &Path,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, UrlError> {
        let mut given = url::parse(url)?;
        if given.keys().any(|name| OPTIONS.iter().all(|(known, _)| known != name)) {
            return Err(UrlError::UnknownOption(OPTIONS.map(|(name, _)| name).join(", ")));
        }
        if variable("PGSERVICE").is_some() && !given.contains_key("host") {
            return Err(UrlError::Service);
        }
        for (_, path) in
            given.iter_mut().filter(|(name, path)| PATHS.contains(&&***name) && *path != "system")
        {
            *path = folder.join(&*path).to_string_lossy().into_owned();
        }
        let from_variables =
            OPTIONS.iter().filter_map(|(name, source)| Some((name.to_string(), variable(source)?)));
        let mut all: Parameters = from_variables.chain(given.clone()).collect();
        add_defaults(&mut all)?;

        if all.contains_key("sslrootcert") {
            all.entry("sslmode".to_owned()).or_insert("verify-full".to_owned());
        }

        let home = variable("HOME").map(PathBuf::from).unwrap_or_default();
        let mut file = |name, default: &str| {
            all.remove(name)
                .map(PathBuf::from)
                .or_else(|| Some(home.join(default)).filter(|path| path.exists()))
        };
        let (passwords, authorities) =
            (file("passfile", ".pgpass"), file("sslrootcert", ".postgresql/root.crt"));
        let client = (
            file("sslcert", ".postgresql/postgresql.crt"),
            file("sslkey", ".postgresql/postgresql.key"),
        );
        let verification = choose_verification(&mut all, authorities.as_deref())?;
        let tls =
            Tls { verification, authorities: authorities.filter(|it| it != "system"), client };
        let password_note = passwords.filter(|_| !all.contains_key("password")).map(|path| {
            let found = stored_password(&path, &all);
            let note = match &found {
                Ok(it) if it.ends_with(' ') => "gave a password that ends with a space".to_owned(),
                Ok(_) => "gave the password".to_owned(),
                Err(error) => error.to_string(),
            };
            all.extend(found.map(|it| ("password".to_owned(), it)));
            format!("{} {note}", path.display())
        });

        let lease_seconds = variable(LEASE_VARIABLE).map_or(Some(20), |text| text.parse().ok());
        let lease_seconds = lease_seconds.filter(|it| (1..=3600).contains(it));
        let lease_time =
            Duration::from_secs(lease_seconds.ok_or(UrlError::Value(LEASE_VARIABLE.to_owned()))?);
        let config = driver_config(&all)?;
        let spellings = [all.clone(), url::split(url)?, url::split(&url::write(&given))?];
        let passwords = spellings.into_iter().filter_map(|mut it| it.remove("password")).collect();
        all.retain(|name, _| ["host", "port", "dbname", "user"].contains(&&**name));
        let shown = url::write(&all);
        Ok(Self { config, tls, lease_time, password_note, given, passwords, shown })
    }

    /// The password, also as the given URL and [`Self::url`] escape it.
    pub fn passwords(&self) -> &[String] {
        &self.passwords
    }

    /// A URL that means the same from any folder.
    pub fn url(&self, with_password: bool) -> String {
        let mut given = self.given.clone();
        given.retain(|name, _| with_password || name != "password");
        url::write(&given)
    }
}

fn add_defaults(all: &mut Parameters) -> Result<(), UrlError> {
    let mut default =
        |name: &str, value: &str| all.entry(name.to_owned()).or_insert(value.to_owned()).clone();
    let user = default("user", &identity::user_name(identity::uid()).unwrap_or_default());
    let ports = default("port", "5432");
    default("dbname", &user);
    default("application_name", "sortie");
    default("connect_timeout", "10");
    if !ports.split(',').all(|port| port.is_empty() || port.parse::<u16>().is_ok()) {
        return Err(UrlError::Port);
    }
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{ports}")).exists();
    let socket = SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or(SOCKET_FOLDERS[0]);
    let host = all.get("hostaddr").map_or(socket, String::as_str).to_owned();
    if all.entry("host".to_owned()).or_insert(host).contains(',') {
        // Of several servers, only the primary can hold the journal.
        all.entry("target_session_attrs".to_owned()).or_insert("read-write".to_owned());
    }
    Ok(())
}

/// Leaves the part of `sslmode` that the driver knows, and returns the rest.
fn choose_verification(
    all: &mut Parameters,
    authorities: Option<&Path>,
) -> Result<Verification, UrlError> {
    let hosts = || {
        ["host", "hostaddr"]
            .into_iter()
            .filter_map(|name| all.get(name))
            .flat_map(|it| it.split(','))
    };
    let is_socket = |host: &str| host.starts_with('/');
    let is_local = |host: &str| {
        is_socket(host)
            || host == "localhost"
            || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
    };
    let default = if hosts().all(is_local) { "prefer" } else { "verify-full" };
    let (mode, verification) = match all.get("sslmode").map_or(default, String::as_str) {
        "disable" => ("disable", Verification::None),
        "allow" | "prefer" => ("prefer", Verification::None),
        "require" if authorities.is_none() => ("require", Verification::None),
        "require" | "verify-ca" if authorities.is_some_and(|it| it != "system") => {
            ("require", Verification::Authority)
        }
        // A public authority signs for anybody, so only the name tells the server from another.
        "require" | "verify-ca" | "verify-full" => ("require", Verification::Full),
        _ => return Err(UrlError::Value("sslmode".to_owned())),
    };
    let mode = if hosts().all(is_socket) { "disable" } else { mode };
    all.insert("sslmode".to_owned(), mode.to_owned());
    Ok(verification)
}

fn stored_password(path: &Path, all: &Parameters) -> Result<String, PasswordFileError> {
    let mut hosts: Vec<_> = all["host"].split(',').collect();
    hosts.extend(hosts.iter().any(|host| SOCKET_FOLDERS.contains(host)).then_some("localhost"));
    let ports: Vec<_> =
        all["port"].split(',').map(|port| if port.is_empty() { "5432" } else { port }).collect();
    password_file::read(path, [&hosts, &ports, &[&all["dbname"]], &[&all["user"]]])
}

fn driver_config(all: &Parameters) -> Result<Config, UrlError> {
    let mut text = String::new();
    let mut config = Config::new();
    for (name, value) in all {
        text += &format!("{name}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
        config = text.parse().map_err(|_| UrlError::Value(name.clone()))?;
    }
    Ok(config)
}

impl fmt::Display for PostgresSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl fmt::Debug for PostgresSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
