//! JSON, YAML, base64 and hashes.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use minijinja::value::Kwargs;
use minijinja::{Error, Value};
use serde::Serialize as _;
use serde_json::ser::{PrettyFormatter, Serializer};
use sha2::Digest as _;
use uuid::Uuid;

use super::{Given, argument, invalid};
use crate::template::environment::Library;
use crate::value::Forcing;
use crate::{data, value};

const MAX_INDENT: usize = 16;
/// The namespace in which Ansible makes its UUIDs.
const UUID_NAMESPACE: &str = "361e6d51-faec-444a-9079-341386da8e2e";

pub(super) fn register(library: &mut Library) {
    for name in ["to_json", "tojson"] {
        library.filter(name, |input: &Value, indent: Option<usize>, options: Kwargs| {
            to_json(input, argument(indent, &options, "indent")?, false, &options)
        });
    }
    library.filter("to_nice_json", |input: &Value, indent: Option<usize>, options: Kwargs| {
        to_json(input, argument(indent, &options, "indent")?.or(Some(4)), true, &options)
    });
    library.filter("from_json", from_json);
    library.filter("to_yaml", to_yaml);
    library.filter("to_nice_yaml", to_yaml);
    library.filter("from_yaml", |input: &Value| {
        data::from_yaml(&value::print(input)?)
            .map_err(|error| invalid(format!("this is not YAML: {error}")))
    });
    library.filter("b64encode", |input: &Value| {
        value::print_exactly(input).map(|text| STANDARD.encode(text))
    });
    library.filter("urlencode", |input: &Value| {
        value::print_exactly(input).and_then(|_| minijinja::filters::urlencode(input))
    });
    library.filter("b64decode", decode_base64);
    library.filter("hash", |input: &Value, algorithm: Option<&str>| {
        hash(input, algorithm.unwrap_or("sha1"))
    });
    library.filter_with("to_uuid", ["namespace"], |_, input, [namespace]| {
        let namespace = Uuid::parse_str(namespace.text()?.unwrap_or(UUID_NAMESPACE))
            .map_err(|_| invalid("the namespace is not a UUID"))?;
        Ok(Uuid::new_v5(&namespace, value::print_exactly(input)?.as_bytes()).to_string())
    });
    library.filter("checksum", |input: &Value| hash(input, "sha1"));
    for algorithm in ["md5", "sha1", "sha256", "sha512"] {
        library.filter(algorithm, move |input: &Value| hash(input, algorithm));
    }
}

fn to_json(
    input: &Value,
    indent: Option<usize>,
    sorts: bool,
    options: &Kwargs,
) -> Result<String, Error> {
    let mut json = value::to_json(&value::force(input, Forcing::All)?);
    if options.get::<Option<bool>>("sort_keys")?.unwrap_or(sorts) {
        json.sort_all_objects();
    }
    options.assert_all_used()?;
    let Some(indent) = indent else { return Ok(value::spaced_json(&json)) };
    if indent > MAX_INDENT {
        return Err(invalid(format!("`indent` can be at most {MAX_INDENT}")));
    }
    let (indent, mut written) = (" ".repeat(indent), Vec::new());
    let mut serializer =
        Serializer::with_formatter(&mut written, PrettyFormatter::with_indent(indent.as_bytes()));
    json.serialize(&mut serializer).map_err(|error| invalid(error.to_string()))?;
    Ok(String::from_utf8_lossy(&written).into_owned())
}

fn from_json(input: &Value) -> Result<Value, Error> {
    let json = serde_json::from_str(&value::print(input)?);
    Ok(value::from_json(&json.map_err(|error| invalid(format!("this is not JSON: {error}")))?))
}

fn to_yaml(input: &Value, options: Kwargs) -> Result<String, Error> {
    if options.get::<Option<usize>>("indent")?.is_some_and(|indent| indent != 2) {
        return Err(invalid("YAML is always indented by 2"));
    }
    options.assert_all_used()?;
    data::to_yaml(&value::force(input, Forcing::All).and_then(value::exact)?)
        .map_err(|error| invalid(error.to_string()))
}

fn decode_base64(input: &Value) -> Result<String, Error> {
    // The `base64` program breaks its output into lines.
    let encoded: String = value::print(input)?.split_ascii_whitespace().collect();
    let bytes = STANDARD.decode(encoded).map_err(|_| invalid("this is not base64"))?;
    String::from_utf8(bytes)
        .map_err(|_| invalid("the decoded bytes are not UTF-8 text; decode them on the host"))
}

fn hash(input: &Value, algorithm: &str) -> Result<String, Error> {
    let text = value::print_exactly(input)?;
    let digest = match algorithm {
        "md5" => md5::compute(text).to_vec(),
        "sha1" => sha1::Sha1::digest(text).to_vec(),
        "sha224" => sha2::Sha224::digest(text).to_vec(),
        "sha256" => sha2::Sha256::digest(text).to_vec(),
        "sha384" => sha2::Sha384::digest(text).to_vec(),
        "sha512" => sha2::Sha512::digest(text).to_vec(),
        _ => return Err(invalid("`hash` takes md5, sha1, sha224, sha256, sha384 or sha512")),
    };
    Ok(hex::encode(digest))
}
