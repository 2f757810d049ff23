//! Signed tokens (JWT), each of which lets its bearer read one tenant's rows.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cougar_engine::Tenant;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// As long as HS256's hash. A shorter one can be guessed by anyone who has a token.
const MIN_SECRET_BYTES: usize = 32;

/// What a node checks signed tokens with.
#[derive(Clone)]
pub struct JwtKey(Arc<(DecodingKey, Validation)>);

#[derive(Serialize, Deserialize)]
struct Claims {
    /// Some libraries write a fraction.
    exp: serde_json::Number,
    views: Vec<String>,
    /// A `null` here is refused, since it is more likely a mistake than a grant of every row.
    #[serde(rename = "where", default, skip_serializing_if = "BTreeMap::is_empty")]
    keys: BTreeMap<String, Vec<Value>>,
}

enum KeyFile<'a> {
    Secret(&'a [u8]),
    Public(&'a [u8]),
    Private(&'a [u8]),
}

impl<'a> KeyFile<'a> {
    /// Anything public must never pass for a secret, since whoever had it could then sign.
    fn read(file: &'a [u8]) -> Result<Self, String> {
        let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file).trim_ascii_end();
        let text = String::from_utf8_lossy(file);
        if file.starts_with(b"\xff\xfe") || file.starts_with(b"\xfe\xff") {
            Err("it is UTF-16; save it as UTF-8".into())
        } else if text.contains("PRIVATE KEY-----") {
            Ok(Self::Private(file))
        } else if text.contains("-----BEGIN") {
            Ok(Self::Public(file))
        } else if text.contains("\"kty\"")
            || ["ssh-", "ecdsa-"].iter().any(|it| text.starts_with(it))
            || is_der(file)
            || STANDARD
                .decode(String::from_iter(text.split_whitespace()))
                .is_ok_and(|it| is_der(&it))
        {
            Err("a public key must be in PEM form".into())
        } else if file.len() < MIN_SECRET_BYTES {
            Err(format!(
                "a secret has at least {MIN_SECRET_BYTES} bytes; make one with `openssl rand -hex 32`"
            ))
        } else {
            Ok(Self::Secret(file))
        }
    }
}

/// Whether it is a key or a certificate without PEM's wrapping.
fn is_der(bytes: &[u8]) -> bool {
    /// The identifiers of RSA, EC and Ed25519.
    const KINDS: [&[u8]; 3] = [
        b"\x2a\x86\x48\x86\xf7\x0d\x01\x01",
        b"\x2a\x86\x48\xce\x3d\x02\x01",
        b"\x06\x03\x2b\x65\x70",
    ];
    let names = |kind: &&[u8]| bytes.windows(kind.len()).any(|part| part == *kind);
    // An RSA key in PKCS #1 form names no kind, and starts with its modulus.
    matches!(bytes, [0x30, 0x82, _, _, 0x02, 0x82, ..]) || KINDS.iter().any(names)
}

impl JwtKey {
    /// From a file that holds an HS256 secret, or an RSA, EC or Ed25519 public key as PEM.
    pub fn parse(file: &[u8]) -> Result<Self, String> {
        let key = match KeyFile::read(file)? {
            KeyFile::Private(_) => {
                return Err("it is a private key; give the node the public one".into());
            }
            KeyFile::Secret(secret) => DecodingKey::from_secret(secret),
            KeyFile::Public(pem) => DecodingKey::from_rsa_pem(pem)
                .or_else(|_| DecodingKey::from_ec_pem(pem))
                .or_else(|_| DecodingKey::from_ed_pem(pem)),
        };
        let key = key.map_err(|_| "it is no RSA, EC or Ed25519 public key")?;
        // The key decides the kind of signature, and never the token.
        let mut validation = Validation::new_for_family(key.family());
        (validation.leeway, validation.validate_nbf, validation.validate_aud) = (0, true, false);
        Ok(Self(Arc::new((key, validation))))
    }

    /// Its tenant, and the second at which it expires. An error never quotes the token.
    pub(super) fn check(&self, token: &str) -> Result<(Tenant, i64), &'static str> {
        const FORM: &str = r#"a signed token needs claims like {"exp": 1798600000, "views": ["v"], "where": {"key": ["value"]}}"#;
        let (key, validation) = &*self.0;
        let decoded = jsonwebtoken::decode::<Value>(token, key, validation);
        let decoded = decoded.map_err(|error| match error.kind() {
            ErrorKind::ExpiredSignature => "the token has expired",
            ErrorKind::ImmatureSignature => "the token is not valid yet",
            ErrorKind::MissingRequiredClaim(_) | ErrorKind::InvalidClaimFormat(_) => FORM,
            _ => "the token is neither in this node's token file nor signed with its key",
        })?;
        let Claims { exp, views, keys } =
            serde_json::from_value(decoded.claims).map_err(|_| FORM)?;
        let text = |value: Value| match value {
            Value::String(text) => Ok(text),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(FORM),
        };
        let keys = keys.into_iter().map(|(key, values)| {
            Ok((key, values.into_iter().map(text).collect::<Result<_, _>>()?))
        });
        let keys = keys.collect::<Result<_, &str>>()?;
        Ok((Tenant { views, keys }, exp.as_f64().unwrap_or_default() as i64))
    }
}

impl fmt::Debug for JwtKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JwtKey")
    }
}

/// A token for `tenant` until this second, signed with a file's secret or PEM private key.
pub fn sign_token(file: &[u8], tenant: &Tenant, expires: i64) -> Result<String, String> {
    let keys = match KeyFile::read(file)? {
        KeyFile::Public(_) => return Err("a public key cannot sign; give the private one".into()),
        KeyFile::Secret(secret) => vec![(Algorithm::HS256, EncodingKey::from_secret(secret))],
        KeyFile::Private(pem) => vec![
            (Algorithm::RS256, EncodingKey::from_rsa_pem(pem)),
            (Algorithm::ES256, EncodingKey::from_ec_pem(pem)),
            (Algorithm::ES384, EncodingKey::from_ec_pem(pem)),
            (Algorithm::EdDSA, EncodingKey::from_ed_pem(pem)),
        ],
    };
    let values = |values: &Vec<String>| values.iter().map(|value| value.as_str().into()).collect();
    let claims = Claims {
        exp: expires.into(),
        views: tenant.views.clone(),
        keys: tenant.keys.iter().map(|(key, all)| (key.clone(), values(all))).collect(),
    };
    let sign = |(algorithm, key): (_, Result<_, _>)| {
        jsonwebtoken::encode(&Header::new(algorithm), &claims, &key.ok()?).ok()
    };
    keys.into_iter().find_map(sign).ok_or_else(|| {
        "it is no unencrypted RSA, P-256, P-384 or Ed25519 key in PKCS #8 form".into()
    })
}
