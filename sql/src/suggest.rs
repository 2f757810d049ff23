//! "Did you mean", for every name that a user can mistype.

/// A hint to append to a message about the unknown `name`: `; did you mean "x"?` if one of `known`
/// is close, else the choices if they are few, else nothing.
pub fn hint<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_CHOICES_LISTED: usize = 16;
    let known: Vec<&str> = known.into_iter().collect();
    match closest(name, known.iter().copied()) {
        Some(candidate) => format!("; did you mean \"{candidate}\"?"),
        None if known.is_empty() || known.len() > MAX_CHOICES_LISTED => String::new(),
        None => format!("; choose from {}", known.join(", ")),
    }
}

/// The one of `known` that `name` is most likely a typo of, if any is close.
pub fn closest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name: String = name.chars().take(64).flat_map(char::to_lowercase).collect();
    let (edits, closest) =
        known.map(|it| (strsim::osa_distance(&name, &it.to_lowercase()), it)).min()?;
    (edits <= name.len().div_ceil(3)).then_some(closest)
}

#[cfg(test)]
mod tests {
    use super::hint;

    #[test]
    fn suggests_a_near_name_or_lists_the_choices() {
        assert_eq!(hint("stpe", ["step", "from"]), "; did you mean \"step\"?");
        assert_eq!(hint("colour", ["step", "from"]), "; choose from step, from");
        assert_eq!(hint("colour", []), "");
    }
}
