//! The settings that PostgreSQL's clients ask for. They are facts about Cougar, the same in every session.

/// The name of the one database, and of its owner.
pub(crate) const DATABASE: &str = "cougar";

pub const SETTINGS: [(&str, &str); 16] = [
    ("server_version", "15.0"),
    ("server_version_num", "150000"),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
    ("is_superuser", "off"),
    ("search_path", "public"),
    ("transaction_isolation", "read committed"),
    ("default_transaction_isolation", "read committed"),
    ("transaction_read_only", "on"),
    ("max_identifier_length", "255"),
    ("max_index_keys", "32"),
];

/// With its name as PostgreSQL spells it.
pub fn setting(name: &str) -> Option<(&'static str, &'static str)> {
    SETTINGS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
}
