//! "Did you mean", for every name that a user can mistype.

/// A hint to append to a message about the unknown `name`: `; did you mean "x"?` if one of `known`
/// is close, else the choices if they are few, else nothing.
pub fn hint<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_CHOICES_LISTED: usize = 16;
    let known: Vec<&str> = known.into_iter().collect();
    let name: String = name.chars().take(64).flat_map(char::to_lowercase).collect();
    let closest = known
        .iter()
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .min()
        .filter(|(edits, _)| *edits <= name.len().div_ceil(3));
    match closest {
        Some((_, candidate)) => format!("; did you mean \"{candidate}\"?"),
        None if known.is_empty() || known.len() > MAX_CHOICES_LISTED => String::new(),
        None => format!("; choose from {}", known.join(", ")),
    }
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
