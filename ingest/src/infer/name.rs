//! Column names: making ones that SQL takes without quotes, and what their words suggest.

const MAX_NAME_BYTES: usize = 40;

pub const IDENTITY_WORDS: &str = "user username client ip addr email session visitor account host";
pub const LABEL_WORDS: &str =
    "id pid uid gid port zip phone number year version timestamp lat latitude lon lng longitude";
pub const AMOUNT_WORDS: &str = "bytes size length count amount total quantity qty revenue n";
/// Whole in one sample, these may well have fractions in the next.
pub const FRACTIONAL_WORDS: &str = "amount total price cost revenue fee tax balance latency duration \
    elapsed took ms seconds rate ratio score weight";
/// Digits in one sample, these may well have letters in the next.
pub const ID_WORDS: &str = "id uuid guid zip postcode phone sku";
pub const ERROR_WORDS: &str = "error err exception";
pub const MESSAGE_WORDS: &str = "msg message";
pub const TELLING_WORDS: &str =
    "ts time timestamp level severity status msg message error err exception";

/// Words that start or continue a clause or an expression.
const RESERVED: &str = "all and any array as asc between both by case cast check collate column \
    constraint create cross current_catalog current_date current_time current_timestamp \
    current_user default desc distinct else end except exists extract false fetch filter for \
    foreign from full group having if ilike in inner intersect interval into is join lateral \
    leading left like limit localtime localtimestamp natural not null offset on only or order \
    outer over primary qualify references returning right select session_user similar some table \
    then to trailing true union unique using view when where window with";

/// `text` in lower-case ASCII words joined by underscores: `User-Agent` and `userAgent` both give
/// `user_agent`. Such a name stays as it is.
pub fn sql_name(text: &str) -> String {
    column_name(&text.replace(|letter: char| !letter.is_ascii(), " "))
}

/// The same, with the letters of every alphabet.
pub fn column_name(text: &str) -> String {
    let mut name = String::new();
    let mut previous = '_';
    for letter in text.chars().take(4 * MAX_NAME_BYTES) {
        let starts_word =
            !previous.is_alphanumeric() || previous.is_lowercase() && letter.is_uppercase();
        if letter.is_alphanumeric() {
            name.extend((starts_word && !name.is_empty()).then_some('_'));
            name.extend(letter.to_lowercase().filter(|it| it.is_alphanumeric()));
        }
        previous = letter;
    }
    if !name.starts_with(char::is_alphabetic) {
        name.insert_str(0, "field_");
    }
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    let name = name.trim_end_matches('_');
    let is_reserved = RESERVED.split(' ').any(|word| word == name);
    if is_reserved { format!("{name}_value") } else { name.to_owned() }
}

/// `name`, with a number after it if it is taken.
pub fn unused(name: String, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{name}_{number}"));
    std::iter::once(name.clone()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

/// Whether a number under this name is something other than a time, however large it is.
pub fn is_amount_or_label(name: &str) -> bool {
    [AMOUNT_WORDS, LABEL_WORDS, IDENTITY_WORDS, "duration elapsed latency"]
        .iter()
        .any(|words| has_word(name, words))
}

/// Whether one of the words of `name` is among `words`.
pub fn has_word(name: &str, words: &str) -> bool {
    name.split('_').any(|word| words.split(' ').any(|known| known == word))
}
