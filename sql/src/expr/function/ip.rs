//! Functions of IP addresses: which network one is in, and where MaxMind DB files put it.
//!
//! The files belong to the process, since a definition is planned from its SQL alone.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use ipnetwork::IpNetwork;
use maxminddb::PathElement::{self, Key};
use maxminddb::{LookupResult, Reader};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Arguments, Call, Run, Scalar};
use crate::expr::{Built, Expr};
use crate::value::DataType::{self, Bool, Int, Text};
use crate::value::Value;

/// Where a record has a fact.
type Field = &'static [PathElement<'static>];

const COUNTRY: Field = &[Key("country"), Key("iso_code")];
const CITY: Field = &[Key("city"), Key("names"), Key("en")];
const ASN: Field = &[Key("autonomous_system_number")];
/// A file has a field if one of its first networks does. Its stated type is free text.
const NETWORKS_SAMPLED: usize = 20_000;

struct Database {
    reader: Reader<Vec<u8>>,
    fields: Vec<Field>,
}

static DATABASES: RwLock<Vec<Database>> = RwLock::new(Vec::new());

/// Replaces the files that `ip_country`, `ip_city` and `ip_asn` read, unless one is of no use, or they lack
/// what the present ones have: the views that read that would count NULLs, unsaid.
pub fn load_geoip(paths: &[PathBuf]) -> Result<(), String> {
    let open = |path: &PathBuf| {
        Database::open(path).map_err(|cause| format!("cannot use {}: {cause}", path.display()))
    };
    let new: Vec<_> = paths.iter().map(open).collect::<Result<_, _>>()?;
    let mut present = DATABASES.write().unwrap_or_else(PoisonError::into_inner);
    for (field, name) in [(COUNTRY, "countries"), (CITY, "cities"), (ASN, "AS numbers")] {
        let has = |all: &[Database]| all.iter().any(|it| it.fields.contains(&field));
        if has(&present) && !has(&new) {
            return Err(format!(
                "no GeoIP file has {name} any more, and only a restart drops them"
            ));
        }
    }
    *present = new;
    Ok(())
}

impl Database {
    fn open(path: &Path) -> Result<Self, String> {
        let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
        let reader = Reader::from_source(bytes)
            .map_err(|error| format!("it is not an unpacked .mmdb file ({error})"))?;
        let has = |field: &Field| {
            let networks = reader.networks(Default::default()).into_iter().flatten();
            let mut records = networks.take(NETWORKS_SAMPLED).map_while(Result::ok);
            records.any(|record| read::<IgnoredAny>(&record, field).is_some())
        };
        let fields = Vec::from_iter([COUNTRY, CITY, ASN].into_iter().filter(has));
        if fields.is_empty() {
            return Err("it has no countries, cities or AS numbers in GeoLite2's layout".into());
        }
        Ok(Self { reader, fields })
    }
}

fn read<T: DeserializeOwned>(record: &LookupResult<'_, Vec<u8>>, field: Field) -> Option<T> {
    record.decode_path(field).ok()?
}

/// An IPv4 address that a dual-stack socket wrote as `::ffff:192.0.2.1` is that address.
fn address(arguments: Arguments<'_>) -> Option<IpAddr> {
    Some(arguments.text(0)?.trim_ascii().parse::<IpAddr>().ok()?.to_canonical())
}

fn look_up<T: DeserializeOwned>(arguments: Arguments<'_>, field: Field) -> Option<T> {
    let (address, all) = (address(arguments)?, DATABASES.read().ok()?);
    let mut able = all.iter().filter(|database| database.fields.contains(&field));
    able.find_map(|database| read(&database.reader.lookup(address).ok()?, field))
}

fn look_up_text<'a>(it: Arguments<'_>, field: Field, out: &'a mut String) -> Option<Scalar<'a>> {
    *out = look_up(it, field)?;
    Some(Scalar::Text(out))
}

/// Without a file every key would be NULL, and nothing would say why.
fn located(
    (name, field, edition): (&'static str, Field, &str),
    gives: DataType,
    run: Run,
    arguments: Vec<Expr>,
) -> Built {
    if !DATABASES.read().is_ok_and(|all| all.iter().any(|it| it.fields.contains(&field))) {
        return Err(format!(
            "no GeoIP file has that; start the node with --geoip and a file such as GeoLite2-{edition}.mmdb"
        ));
    }
    Call::new(name, run).over(arguments, &[Text], gives)
}

pub(super) fn country(arguments: Vec<Expr>) -> Built {
    let run: Run = |it, out| look_up_text(it, COUNTRY, out);
    located(("ip_country", COUNTRY, "Country"), Text, run, arguments)
}

pub(super) fn city(arguments: Vec<Expr>) -> Built {
    located(("ip_city", CITY, "City"), Text, |it, out| look_up_text(it, CITY, out), arguments)
}

pub(super) fn asn(arguments: Vec<Expr>) -> Built {
    let run: Run = |it, _| look_up::<u32>(it, ASN).map(|number| Scalar::Int(number.into()));
    located(("ip_asn", ASN, "ASN"), Int, run, arguments)
}

pub(super) fn is_in(arguments: Vec<Expr>) -> Built {
    if let Some(Value::Text(text)) = arguments[1].as_constant()
        && text.parse::<IpNetwork>().is_err()
    {
        return Err(format!("'{text:.60}' is not a network; write one like '10.0.0.0/8'"));
    }
    let run: Run =
        |it, _| Some(Scalar::Bool(it.text(1)?.parse::<IpNetwork>().ok()?.contains(address(it)?)));
    Call::new("ip_in", run).over(arguments, &[Text; 2], Bool)
}
