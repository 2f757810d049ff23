//! Bearer tokens and their roles. No token is ever formatted, logged or quoted in an error.

use std::fmt;
use std::str::FromStr;

use ring::digest::{Digest, SHA256, digest};
use subtle::ConstantTimeEq;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Ingest,
    Read,
    Admin,
    /// As `Read`, and the events of streams too.
    Events,
}

impl Role {
    const ALL: [Self; 4] = [Self::Ingest, Self::Read, Self::Events, Self::Admin];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ingest => "ingest",
            Self::Read => "read",
            Self::Events => "events",
            Self::Admin => "admin",
        }
    }

    /// Whether it allows all that `other` does.
    pub(crate) fn includes(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Admin, _) | (Self::Events, Self::Read))
    }
}

/// The tokens that a node accepts, parsed from lines of `ROLE TOKEN`.
#[derive(Clone)]
pub struct Tokens {
    /// Tokens are kept as digests, all of one length, so that timing does not reveal a token's length.
    entries: Vec<(Role, Digest)>,
}

impl Tokens {
    /// For a client that is given a node's file: its first token with `role`, or else one that allows more.
    pub fn pick(text: &str, role: Role) -> Result<&str, String> {
        let entries = entries(text)?;
        let allowed = entries.iter().filter(|(has, _)| has.includes(role));
        let token = allowed.min_by_key(|(has, _)| *has != role).map(|(_, token)| *token);
        token.ok_or_else(|| format!("it has no token with the role {}", role.name()))
    }

    /// The roles of `token`: none if it is unknown. Every entry is compared, in constant time.
    pub(crate) fn roles(&self, token: &[u8]) -> Vec<Role> {
        let offered = digest(&SHA256, token);
        let matches = |known: &Digest| bool::from(known.as_ref().ct_eq(offered.as_ref()));
        self.entries.iter().filter(|(_, known)| matches(known)).map(|(role, _)| *role).collect()
    }
}

impl FromStr for Tokens {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let hash = |(role, token): (Role, &str)| (role, digest(&SHA256, token.as_bytes()));
        Ok(Self { entries: entries(text)?.into_iter().map(hash).collect() })
    }
}

fn entries(text: &str) -> Result<Vec<(Role, &str)>, String> {
    let mut entries = Vec::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let words: Vec<&str> = line.split_whitespace().collect();
        if words.first().is_none_or(|word| word.starts_with('#')) {
            continue;
        }
        let role = Role::ALL.into_iter().find(|role| role.name().eq_ignore_ascii_case(words[0]));
        let (Some(role), [_, token]) = (role, &words[..]) else {
            return Err(format!(
                "line {number} is not ROLE TOKEN, with a role of ingest, read, events or admin"
            ));
        };
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("the token on line {number} must be printable ASCII"));
        }
        entries.push((role, *token));
    }
    if entries.is_empty() {
        return Err("it holds no token; add lines of ROLE TOKEN".into());
    }
    Ok(entries)
}

impl fmt::Debug for Tokens {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Tokens({})", self.entries.len())
    }
}

#[cfg(test)]
mod tests {
    use super::{Role, Tokens};

    #[test]
    fn a_token_has_the_roles_of_all_its_lines() {
        let tokens: Tokens =
            "\u{feff}# ours\r\nread one\r\n\ningest\tone\nADMIN two".parse().unwrap();
        assert_eq!(tokens.roles(b"one"), [Role::Read, Role::Ingest]);
        assert_eq!(tokens.roles(b"two"), [Role::Admin]);
        assert_eq!(tokens.roles(b"on"), []);
        assert_eq!(tokens.roles(b""), []);
    }

    #[test]
    fn a_bad_file_is_refused_without_quoting_it() {
        for text in ["secret", "secret admin", "admin secret more", "admin secreté", "# secret"] {
            let message = text.parse::<Tokens>().unwrap_err();
            assert!(!message.contains("secret"), "{message}");
        }
    }
}
