//! A parameter's value, from the text or binary form of any type that drivers use for Cougar's.

use bytes::Buf;
use cougar_select::{Parameter, Type};
use cougar_sql::TimeKind;
use cougar_sql::value::MICROS_PER_DAY;

use super::rows::EPOCH_MICROS;

// Types' oids.
const BOOL: u32 = 16;
const INT8: u32 = 20;
const INT2: u32 = 21;
const INT4: u32 = 23;
const OID: u32 = 26;
const FLOAT4: u32 = 700;
const FLOAT8: u32 = 701;
const DATE: u32 = 1082;
const TIMESTAMP: u32 = 1114;
const TIMESTAMPTZ: u32 = 1184;
const INTERVAL: u32 = 1186;
const NUMERIC: u32 = 1700;
const UUID: u32 = 2950;
/// No type, `name`, `text`, `json`, `unknown`, `char` and `varchar`, whose binary form is their text.
const TEXTS: [u32; 7] = [0, 19, 25, 114, 705, 1042, 1043];
const ARRAYS: [u32; 14] =
    [1000, 1003, 1005, 1007, 1009, 1014, 1015, 1016, 1021, 1022, 1115, 1182, 1185, 1231];

/// `None` for text, which takes the type that its place calls for.
pub(super) fn declared(oid: u32) -> Option<Type> {
    Some(match oid {
        BOOL => Type::Boolean,
        INT2 | INT4 | INT8 | OID => Type::Bigint,
        FLOAT4 | FLOAT8 | NUMERIC => Type::Double,
        DATE => Type::Date,
        TIMESTAMP => Type::LocalTimestamp,
        TIMESTAMPTZ => Type::Timestamp,
        _ => return None,
    })
}

/// `None` if the bytes are not a value of that type, or the type is not known in binary.
pub(super) fn decode(oid: u32, is_binary: bool, bytes: Option<&[u8]>) -> Option<Parameter> {
    let text = match bytes {
        Some(bytes) => Some(text(if is_binary { oid } else { 0 }, bytes)?),
        None => None,
    };
    // A whole NUMERIC may be past what a DOUBLE holds exactly.
    let is_whole = oid == NUMERIC && text.as_ref().is_some_and(|it| it.parse::<i64>().is_ok());
    Some(Parameter { text, declared: if is_whole { Some(Type::Bigint) } else { declared(oid) } })
}

fn text(oid: u32, mut bytes: &[u8]) -> Option<String> {
    let time = |kind: TimeKind, micros: i64| Some(kind.text(micros.checked_add(EPOCH_MICROS)?));
    let text = match oid {
        _ if TEXTS.contains(&oid) => return String::from_utf8(bytes.into()).ok(),
        _ if ARRAYS.contains(&oid) => array(&mut bytes)?,
        BOOL => (bytes.try_get_u8().ok()? != 0).to_string(),
        INT2 => bytes.try_get_i16().ok()?.to_string(),
        INT4 => bytes.try_get_i32().ok()?.to_string(),
        INT8 => bytes.try_get_i64().ok()?.to_string(),
        OID => bytes.try_get_u32().ok()?.to_string(),
        FLOAT4 => bytes.try_get_f32().ok()?.to_string(),
        FLOAT8 => bytes.try_get_f64().ok()?.to_string(),
        NUMERIC => numeric(&mut bytes)?,
        DATE => {
            time(TimeKind::Date, MICROS_PER_DAY.checked_mul(bytes.try_get_i32().ok()?.into())?)?
        }
        TIMESTAMP => time(TimeKind::Local, bytes.try_get_i64().ok()?)?,
        TIMESTAMPTZ => time(TimeKind::Instant, bytes.try_get_i64().ok()?)?,
        INTERVAL => interval(&mut bytes)?,
        UUID => {
            let hex = format!("{:032x}", bytes.try_get_u128().ok()?);
            [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-")
        }
        _ => return None,
    };
    bytes.is_empty().then_some(text)
}

/// Digits in base 10,000, the first of which has `weight` more before the point.
fn numeric(bytes: &mut &[u8]) -> Option<String> {
    let (count, weight) = (bytes.try_get_u16().ok()?, i32::from(bytes.try_get_i16().ok()?));
    let sign = match bytes.try_get_u32().ok()? >> 16 {
        0 => "",
        0x4000 => "-",
        _ => return None,
    };
    let digits = (0..count).map(|_| Some(format!("{:04}", bytes.try_get_u16().ok()?)));
    let digits: String = digits.collect::<Option<_>>()?;
    Some(match 4 * (weight + 1 - i32::from(count)) {
        zeros @ 0..=16 => format!("{sign}0{digits}{}", "0".repeat(zeros as usize)),
        exponent => format!("{sign}0{digits}e{exponent}"),
    })
}

fn interval(bytes: &mut &[u8]) -> Option<String> {
    let (micros, days) = (bytes.try_get_i64().ok()?, i64::from(bytes.try_get_i32().ok()?));
    let micros = micros.checked_add(days.checked_mul(MICROS_PER_DAY)?)?;
    Some(match bytes.try_get_i32().ok()? {
        0 => format!("{micros} microseconds"),
        months if micros == 0 => format!("{months} months"),
        months => format!("{months} months {micros} microseconds"),
    })
}

/// One of at most one dimension, as JSON.
fn array(bytes: &mut &[u8]) -> Option<String> {
    let mut number = || bytes.try_get_u32().ok();
    let (dimensions, _has_nulls, element) = (number()?, number()?, number()?);
    let (count, _first_index) = match dimensions {
        0 => (0, 0),
        1 if !ARRAYS.contains(&element) => (number()?, number()?),
        _ => return None,
    };
    let item = |_| match usize::try_from(bytes.try_get_i32().ok()?) {
        Ok(length) => text(element, bytes.split_off(..length)?).map(Some),
        Err(_) => Some(None),
    };
    serde_json::to_string(&(0..count).map(item).collect::<Option<Vec<_>>>()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binary_values_become_their_text() {
        let words = |words: &[u16]| Vec::from_iter(words.iter().flat_map(|it| it.to_be_bytes()));
        assert_eq!(text(NUMERIC, &words(&[2, 0, 0x4000, 2, 12, 5000])).unwrap().parse(), Ok(-12.5));
        assert_eq!(text(NUMERIC, &words(&[1, 1, 0, 0, 7])).unwrap().parse(), Ok(70_000));
        assert_eq!(text(DATE, &words(&[0, 31])).unwrap(), "2000-02-01");
        let list = words(&[0, 1, 0, 1, 0, 21, 0, 2, 0, 1, 0, 2, 9, 0xffff, 0xffff]);
        assert_eq!(text(1005, &list).unwrap(), r#"["9",null]"#);
        for end in 0..list.len() {
            assert_eq!(text(1005, &list[..end]), None);
        }
        assert_eq!(text(INT2, &[0, 0, 1]), None);
        assert_eq!(text(TIMESTAMPTZ, &i64::MAX.to_be_bytes()), None);
    }
}
