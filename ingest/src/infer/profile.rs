//! Gives each column the narrowest type that fits all of its values, and picks the time.

use std::borrow::Cow;
use std::collections::BTreeMap;

use cougar_sql::batch::{Batch, Values};
use cougar_sql::value::{DataType, MICROS_PER_SECOND};
use cougar_sql::written_time;
use jiff::civil::{Date, Time};

use super::name::{FRACTIONAL_WORDS, ID_WORDS, has_word, is_amount_or_label};
use super::{Draft, Sample};
use crate::format::number::{self, DecimalMark, Misfit, Spelling};
use crate::format::rows::quoted;
use crate::format::time::{MICROS_PER_DAY, TimeReader, TimeRules};

/// A number is taken for an epoch only from 1990 on.
const EARLIEST_EPOCH_MICROS: i64 = 631_152_000 * MICROS_PER_SECOND;

const TIME_WORDS: &str = "ts time timestamp datetime date t at when epoch day msec unix";
/// These name a time that an event only mentions.
const OTHER_TIME_WORDS: &str = "delivery delivered due expires expiry expiration birth dob shipped ship \
    updated modified last next until end deadline scheduled planned expected since valid";
/// One value in so many may be no number, in a column of numbers.
const ODD_VALUES: usize = 20;
const BEST_TIME_NAMES: [&str; 6] = ["ts", "timestamp", "time", "t", "datetime", "date"];

/// What the sample shows about a column.
pub struct Profile {
    pub name: String,
    pub data_type: DataType,
    /// The rows with a value, and the rows in all.
    pub filled: usize,
    pub rows: usize,
    pub distinct: usize,
    pub longest_bytes: usize,
}

/// A column's trimmed values other than NULL, with how often each occurs.
type Counts = BTreeMap<String, usize>;

pub(super) fn settle_types(draft: &mut Draft, sample: Sample) -> Result<Vec<Profile>, String> {
    let (columns, rows) = count_values(draft, sample)?;
    let is_table = matches!(draft.option("format"), "csv" | "tsv");
    let spelling = settle_spelling(draft, &columns, is_table);
    let time = settle_time(draft, &columns, rows, sample.now_micros);
    let pattern = draft.option("time_format").to_owned();
    let rules = time_rules(draft, &pattern);
    let mut profiles = Vec::new();
    for (index, (column, values)) in draft.columns.iter_mut().zip(&columns).enumerate() {
        let filled = values.values().sum();
        let is_named = is_named_as_time(&column.name);
        let times = || count_times(is_named, values, &rules, sample.now_micros, i64::MAX);
        // A date such as 13/05 is unambiguous only because its day is over 12. Without a pattern, 01/06
        // would be rejected later.
        let needed = patterns(values);
        let is_settled = needed.is_empty() || needed.contains(&pattern);
        let (usual, odd) = without_odd_values(values, spelling);
        let numbers = number_type(&usual, spelling).map(|data_type| match data_type {
            DataType::Int
                if has_word(column.name.rsplit('_').next().unwrap_or_default(), ID_WORDS) =>
            {
                DataType::Text
            }
            DataType::Int if is_fractional(&column.name) => DataType::Float,
            other => other,
        });
        column.data_type = match numbers {
            _ if time == Some(index) || filled > 0 && is_settled && times() == filled => {
                DataType::Time
            }
            Ok(data_type) => data_type,
            Err(value) => {
                let (name, value) = (&column.name, quoted(value));
                draft.notes.push(format!(
                    "{name} is TEXT because {value} can be read in two ways. To make it a number, \
                     add decimal = '.' or decimal = ','."
                ));
                DataType::Text
            }
        };
        if let Some(value) = odd.filter(|_| column.data_type.is_number()) {
            let (name, value) = (&column.name, quoted(value));
            draft.notes.push(format!(
                "{name} is a number, so its few other values, such as {value}, will be NULL."
            ));
        }
        if column.data_type == DataType::Text && numbers == Ok(DataType::Text) {
            draft.notes.extend(why_text(&column.name, values, spelling));
        }
        profiles.push(Profile {
            name: column.name.clone(),
            data_type: column.data_type,
            filled,
            rows,
            distinct: values.len(),
            longest_bytes: values.keys().map(String::len).max().unwrap_or(0),
        });
    }
    Ok(profiles)
}

/// A note for a column that is TEXT although most of its values are plain numbers, or true and false.
fn why_text(name: &str, values: &Counts, spelling: Spelling) -> Option<String> {
    let is_text = |text: &&String| {
        number_type(&Counts::from([(text.to_string(), 1)]), spelling) == Ok(DataType::Text)
    };
    let texts = Vec::from_iter(values.keys().filter(is_text));
    let count: usize = texts.iter().map(|text| values[*text]).sum();
    let first = texts.first().filter(|_| count * 2 < values.values().sum())?;
    Some(format!(
        "{name} is TEXT because of values such as {}. With another type, those would be NULL or lose their form.",
        quoted(first)
    ))
}

fn is_fractional(name: &str) -> bool {
    has_word(name, FRACTIONAL_WORDS) && !has_word(name, "bytes count cents")
}

/// The numbers among `values` if the rest are few, and one of that rest.
fn without_odd_values(values: &Counts, spelling: Spelling) -> (Cow<'_, Counts>, Option<&str>) {
    let is_odd = |text: &str| number::float(text, spelling) == Err(Misfit::Other);
    let stands_for_none = |text: &str| {
        let words = ["nan", "inf", "-inf", "infinity", "none", "#n/a", "?"];
        // Or a spreadsheet's error, such as #DIV/0!.
        words.iter().any(|it| text.eq_ignore_ascii_case(it))
            || text.starts_with('#') && text.ends_with(['!', '?'])
    };
    let odd = || values.iter().filter(|(text, _)| is_odd(text));
    let words: usize =
        odd().filter(|(text, _)| !stands_for_none(text)).map(|(_, count)| count).sum();
    let filled: usize = values.values().sum();
    match odd().next() {
        Some((first, _)) if words * ODD_VALUES <= filled || words == 1 && filled > 4 => {
            let mut numbers = values.clone();
            numbers.retain(|text, _| !is_odd(text));
            (Cow::Owned(numbers), Some(first))
        }
        _ => (Cow::Borrowed(values), None),
    }
}

fn count_values(draft: &Draft, sample: Sample) -> Result<(Vec<Counts>, usize), String> {
    let mut columns = vec![Counts::new(); draft.columns.len()];
    let mut count = |batch: Batch| {
        for (counts, column) in columns.iter_mut().zip(&batch.columns) {
            let Values::Text(texts) = &column.values else { continue };
            let mut uses = vec![0; texts.dictionary.len()];
            let valid_rows = (0..batch.rows()).filter(|row| column.is_valid(*row));
            valid_rows.for_each(|row| uses[texts.codes[row] as usize] += 1);
            for (text, uses) in texts.dictionary.iter().map(str::trim).zip(uses) {
                if uses > 0 && !number::is_null(text) {
                    *counts.entry(text.to_owned()).or_default() += uses;
                }
            }
        }
    };
    let rows = draft.decode(sample, &mut count)?.accepted as usize;
    Ok((columns, rows))
}

/// Sets `decimal` if a table's numbers hold commas, and show what they mean.
fn settle_spelling(draft: &mut Draft, columns: &[Counts], is_table: bool) -> Spelling {
    let unsettled = Spelling { local: is_table, mark: None };
    let usual =
        Vec::from_iter(columns.iter().map(|values| without_odd_values(values, unsettled).0));
    let is_numeric = |values: &&Cow<Counts>| {
        values.keys().all(|text| number::float(text, unsettled) != Err(Misfit::Other))
    };
    let numbers = || usual.iter().filter(is_numeric).flat_map(|values| values.keys());
    let mut marks = numbers().filter_map(|text| number::evident_mark(text));
    let mark = marks.next().filter(|first| is_table && marks.all(|mark| mark == *first));
    match mark {
        Some(DecimalMark::Comma) => draft.options.push(("decimal", ",".into())),
        Some(_) if numbers().any(|it| it.contains(',')) => {
            draft.options.push(("decimal", ".".into()))
        }
        _ => return unsettled,
    }
    Spelling { mark, ..unsettled }
}

/// The error is a value that is a number only once the decimal mark is known.
fn number_type(values: &Counts, spelling: Spelling) -> Result<DataType, &str> {
    let all = |fits: &dyn Fn(&str) -> bool| !values.is_empty() && values.keys().all(|it| fits(it));
    let mark = char::from(spelling.mark.map_or(b'.', DecimalMark::byte));
    // Codes such as 007 or a phone number would lose something as numbers; so would a long id.
    let is_code = |text: &str| match text.as_bytes() {
        [b'0' | b'+', b'0'..=b'9', ..] => true,
        digits => digits.iter().all(u8::is_ascii_digit) && text.parse::<i64>().is_err(),
    };
    let is_int =
        |text: &str| !text.contains([mark, 'e', 'E']) && number::int(text, spelling).is_ok();
    if all(&|text| ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word))) {
        return Ok(DataType::Bool);
    }
    if !all(&|text| !is_code(text) && number::float(text, spelling) != Err(Misfit::Other)) {
        return Ok(DataType::Text);
    }
    match values.keys().find(|text| number::float(text, spelling).is_err()) {
        Some(value) if spelling.local => Err(value),
        Some(_) => Ok(DataType::Text),
        None => Ok(if all(&is_int) { DataType::Int } else { DataType::Float }),
    }
}

/// Sets `time`, and `time_format` if it needs one. A few lines, such as a row of totals, may lack it.
fn settle_time(
    draft: &mut Draft,
    columns: &[Counts],
    rows: usize,
    now_micros: i64,
) -> Option<usize> {
    let latest = now_micros.saturating_add(MICROS_PER_DAY);
    let mut candidates = Vec::new();
    let (mut doubt, given) = (None, draft.option("time_format").to_owned());
    for (index, (column, values)) in draft.columns.iter().zip(columns).enumerate() {
        let name = &column.name;
        let is_named = is_named_as_time(name);
        let may_be_epoch = is_named || !is_amount_or_label(name);
        let count = |pattern: &str| {
            count_times(may_be_epoch, values, &time_rules(draft, pattern), now_micros, latest)
        };
        let tried = if given.is_empty() { patterns(values) } else { vec![given.clone()] };
        let mut readings: Vec<_> = tried.into_iter().map(|it| (count(&it), it)).collect();
        readings.sort();
        let (count, pattern) = match &readings[..] {
            [(a, one), (b, other)] if a == b && *a > 0 => {
                doubt = Some(format!(
                    "{name} may have its day or its month first. To use it, make it a TIMESTAMP \
                     and add time = '{name}' with time_format = '{one}' or '{other}'."
                ));
                continue;
            }
            [.., best] => best.clone(),
            [] => (count(""), String::new()),
        };
        // A numeric column whose name does not suggest a time is the last choice, and all its values
        // must be epochs.
        let is_guess = !is_named && values.keys().any(|text| is_number(text));
        if count > 0 && count * 4 >= rows * 3 && !(is_guess && count < values.values().sum()) {
            // An envelope's time gives way only to a field that is plainly the event's own.
            let rank = match column.field() {
                Some(_) => BEST_TIME_NAMES.iter().position(|best| best == name),
                None => is_named.then_some(BEST_TIME_NAMES.len()),
            };
            let is_mentioned = has_word(name, OTHER_TIME_WORDS);
            let rank = (
                is_guess,
                is_mentioned,
                rows - count,
                are_dates(values),
                rank.unwrap_or(usize::MAX),
                !is_named,
            );
            candidates.push((rank, index, pattern));
        }
    }
    candidates.sort();
    draft.notes.extend(doubt);
    let Some((_, index, pattern)) = candidates.first().cloned() else {
        if !draft.columns.is_empty() {
            draft.notes.push("No time was found, so events count at their time of arrival.".into());
        }
        return None;
    };
    let is_clock = |values: &Counts| {
        !values.is_empty()
            && values.keys().all(|it| it.contains(':') && it.parse::<Time>().is_ok())
            && values.keys().all(|it| it.parse::<Date>().is_err())
    };
    if let Some(clock) = columns.iter().position(is_clock).filter(|_| are_dates(&columns[index])) {
        let (date, clock) = (&draft.columns[index].name, &draft.columns[clock].name);
        draft.notes.push(format!(
            "Events count at midnight on their {date}. For the time of day in {clock} to count, \
             join the two in one field."
        ));
    }
    let name = draft.columns[index].name.clone();
    let others = candidates[1..].iter().map(|(_, index, _)| &draft.columns[*index]);
    let others =
        Vec::from_iter(others.filter(|it| it.field().is_some()).map(|it| it.name.as_str()))
            .join(", ");
    if !others.is_empty() && !BEST_TIME_NAMES[..4].contains(&&*name)
        || has_word(&name, OTHER_TIME_WORDS)
    {
        let instead = if others.is_empty() {
            "remove time".into()
        } else {
            format!("set time to another: {others}")
        };
        draft.notes.push(format!(
            "Events are dated by {name}. If that is not when they happened, {instead}."
        ));
    }
    if pattern.contains("%y") {
        draft.notes.push(format!(
            "The year has two digits, so check that {name} is in the order {pattern}."
        ));
    }
    settle_zone(draft, index);
    draft.options.push(("time", name));
    draft
        .options
        .extend((!pattern.is_empty() && given.is_empty()).then_some(("time_format", pattern)));
    Some(index)
}

/// Takes the zone from a heading such as `Time (UTC+2)`, or says that one is not taken.
fn settle_zone(draft: &mut Draft, time: usize) {
    let column = &draft.columns[time];
    let heading = column.field().unwrap_or_default().to_uppercase();
    let after = ["UTC", "GMT"].into_iter().find_map(|name| Some(heading.split_once(name)?.1));
    let in_brackets = heading.split(['(', ')']).nth(1).filter(|it| it.ends_with('T'));
    let zones =
        draft.columns.iter().find(|it| ["timezone", "time_zone", "tz"].contains(&&*it.name));
    if let Some(after) = after.filter(|_| has_word(&column.name, "utc gmt")) {
        let offset = after.trim_matches([' ', ')', ']']);
        let zone = if written_time::offset(offset).is_some() { offset } else { "UTC" };
        draft.options.push(("timezone", zone.into()));
    } else if let Some(ignored) = in_brackets.or(zones.map(|it| it.name.as_str())) {
        let note = format!("{ignored} is not used as the zone of {}. Check timezone.", column.name);
        draft.notes.push(note);
    }
}

/// Whether these times are days alone, with no time of day.
fn are_dates(values: &Counts) -> bool {
    values.keys().all(|text| !text.contains(':') && text.parse::<f64>().is_err())
}

/// The patterns that a column needs, if its dates are not recognised unaided on every day of the year.
fn patterns(values: &Counts) -> Vec<String> {
    const CLOCKS: [&str; 7] =
        ["", " %H:%M", " %H:%M:%S%.f", " %H:%M:%S%.f %z", ":%H:%M:%S", " %I:%M %p", " %I:%M:%S %p"];
    let Some(value) = values.keys().next() else { return Vec::new() };
    if let Some(pattern) = crate::format::time::compact_date_pattern(value) {
        return vec![pattern.into()];
    }
    let Some(mark) = value.chars().take(3).find(|letter| matches!(letter, '/' | '-')) else {
        return Vec::new();
    };
    let year =
        if value.split([mark, ' ', ':']).nth(2).map(str::len) == Some(2) { "%y" } else { "%Y" };
    let both =
        |clock| ["%d/%m/", "%m/%d/"].map(|it| it.replace('/', &mark.to_string()) + year + clock);
    let fits = |pattern: &String| jiff::fmt::strtime::parse(pattern, value).is_ok();
    CLOCKS.into_iter().map(both).find(|both| both.iter().any(fits)).map_or(Vec::new(), Vec::from)
}

fn time_rules(draft: &Draft, pattern: &str) -> TimeRules {
    let is_table = matches!(draft.option("format"), "csv" | "tsv");
    let [zone, pattern] =
        [draft.option("timezone"), pattern].map(|it| Some(it).filter(|it| !it.is_empty()));
    TimeRules::new(zone, pattern, is_table).unwrap_or_default()
}

fn is_named_as_time(name: &str) -> bool {
    has_word(name, TIME_WORDS) || name.ends_with("time") || name.ends_with("stamp")
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| b"0123456789+-eE,.".contains(&byte))
        && text.replace(',', ".").parse::<f64>().is_ok()
}

/// How many rows hold a time up to `latest`.
fn count_times(
    may_be_epoch: bool,
    values: &Counts,
    rules: &TimeRules,
    now_micros: i64,
    latest: i64,
) -> usize {
    let mut reader = TimeReader::new(rules, now_micros);
    let epochs = EARLIEST_EPOCH_MICROS..=now_micros.saturating_add(MICROS_PER_DAY);
    let mut is_time = |text: &str| {
        let is_number = is_number(text);
        (may_be_epoch || !is_number)
            && reader
                .read(text)
                .is_ok_and(|at| if is_number { epochs.contains(&at) } else { at <= latest })
    };
    values.iter().filter(|(text, _)| is_time(text)).map(|(_, count)| count).sum()
}
