//! Scalar functions: one file for each family, and one list of them all.
//!
//! To add a function of text, write it as a [`Run`] in its family's file and list it below. It is
//! then called once for each distinct value in a batch, and never with a NULL.

mod agent;
pub(super) mod calendar;
mod call;
mod conditional;
mod ip;
pub mod json;
mod like;
mod math;
mod number_format;
mod regexp;
mod text;
mod time;
mod time_format;
mod url;
pub(super) mod zone;

pub(super) use call::{Arguments, Call, Run, Scalar};
pub use ip::load_geoip;
pub(super) use math::Math;

use super::{Built, Expr};
use crate::value::DataType::{self, Bool, Float, Int, Text};

pub(crate) struct Function {
    /// As users write it. The name and the number of arguments are read from this.
    usage: &'static str,
    body: Body,
}

enum Body {
    /// Arguments of fixed types, a result of a fixed type.
    Plain(&'static [DataType], DataType, Run),
    /// One that looks at its arguments first: at their types, or at a pattern.
    Built(fn(Vec<Expr>) -> Built),
}

const fn plain(
    usage: &'static str,
    takes: &'static [DataType],
    gives: DataType,
    run: Run,
) -> Function {
    Function { usage, body: Body::Plain(takes, gives, run) }
}

const fn built(usage: &'static str, build: fn(Vec<Expr>) -> Built) -> Function {
    Function { usage, body: Body::Built(build) }
}

const FUNCTIONS: &[Function] = &[
    built("coalesce(value [, ...])", conditional::coalesce),
    built("nullif(value, other)", conditional::nullif),
    built("greatest(value [, ...])", conditional::greatest),
    built("least(value [, ...])", conditional::least),
    built("abs(number)", math::abs),
    built("floor(number)", math::floor),
    built("ceil(number)", math::ceil),
    built("ceiling(number)", math::ceil),
    built("trunc(number)", math::trunc),
    built("sign(number)", math::sign),
    built("mod(number, divisor)", math::remainder),
    plain("power(number, exponent)", &[Float, Float], Float, math::power),
    plain("sqrt(number)", &[Float], Float, |it, _| math::real(it, f64::sqrt)),
    plain("exp(number)", &[Float], Float, |it, _| math::real(it, f64::exp)),
    plain("ln(number)", &[Float], Float, |it, _| math::real(it, f64::ln)),
    plain("log(number)", &[Float], Float, |it, _| math::real(it, f64::log10)),
    built("round(number [, digits])", math::round),
    plain(
        "width_bucket(number, low, high, count)",
        &[Float, Float, Float, Int],
        Int,
        math::width_bucket,
    ),
    plain("lower(text)", &[Text], Text, text::lower),
    plain("upper(text)", &[Text], Text, text::upper),
    plain("length(text)", &[Text], Int, text::length),
    plain("char_length(text)", &[Text], Int, text::length),
    plain("octet_length(text)", &[Text], Int, text::octet_length),
    built("concat(value [, ...])", text::concat),
    plain("left(text, n)", &[Text, Int], Text, text::left),
    plain("right(text, n)", &[Text, Int], Text, text::right),
    plain("trim(text [, characters])", &[Text, Text], Text, text::trim::<true, true>),
    plain("ltrim(text [, characters])", &[Text, Text], Text, text::trim::<true, false>),
    plain("rtrim(text [, characters])", &[Text, Text], Text, text::trim::<false, true>),
    plain("replace(text, from, to)", &[Text, Text, Text], Text, text::replace),
    plain("strpos(text, part)", &[Text, Text], Int, text::strpos),
    plain("starts_with(text, prefix)", &[Text, Text], Bool, text::starts_with),
    plain("substr(text, start [, count])", &[Text, Int, Int], Text, text::substr),
    plain("split_part(text, delimiter, n)", &[Text, Text, Int], Text, text::split_part),
    plain("md5(text)", &[Text], Text, text::md5),
    plain("quote_ident(text)", &[Text], Text, text::quote_ident),
    built("json_extract(text, pointer)", json::extract),
    built("regexp_extract(text, pattern [, group])", regexp::extract),
    built("regexp_replace(text, pattern, replacement [, flags])", regexp::replace),
    plain("url_host(url)", &[Text], Text, url::host),
    plain("url_path(url)", &[Text], Text, url::path),
    plain("url_param(url, name)", &[Text, Text], Text, url::param),
    plain("path_prefix(path, n)", &[Text, Int], Text, url::path_prefix),
    plain("domain_suffix(host, n)", &[Text, Int], Text, url::domain_suffix),
    plain("browser(agent)", &[Text], Text, agent::browser),
    plain("os(agent)", &[Text], Text, agent::os),
    plain("is_bot(agent)", &[Text], Bool, agent::is_bot),
    built("ip_in(address, network)", ip::is_in),
    built("ip_country(address)", ip::country),
    built("ip_city(address)", ip::city),
    built("ip_asn(address)", ip::asn),
    built("date_part(field, time)", time::date_part),
    built("date_trunc(unit, time [, zone])", time::date_trunc),
    built("date_bin(interval, time [, origin])", calendar::date_bin),
    built("date(time)", calendar::date),
    built("make_date(year, month, day)", calendar::make_date),
    built("timezone(zone, time)", zone::timezone),
    built("to_timestamp(seconds or text [, template])", time_format::to_timestamp),
    built("to_date(text, template)", time_format::to_date),
    built("to_char(time or number, template)", time_format::to_char),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(Function::name)
}

/// A call of the scalar function `name`.
pub fn call(name: &str, arguments: Vec<Expr>) -> Built {
    named(name).ok_or_else(|| format!("there is no function \"{name:.60}\""))?.call(arguments)
}

pub(crate) fn named(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.name() == name)
}

impl Function {
    fn name(&self) -> &'static str {
        self.usage.split('(').next().unwrap_or_default()
    }

    fn takes(&self, count: usize) -> bool {
        let listed = |usage: &str| usage.split(',').count();
        let required = listed(self.usage.split('[').next().unwrap_or_default());
        count >= required && (count <= listed(self.usage) || self.usage.contains("..."))
    }

    pub(crate) fn call(&self, arguments: Vec<Expr>) -> Built {
        if !self.takes(arguments.len()) {
            return Err(format!("wrong number of arguments; write {}", self.usage));
        }
        let built = match self.body {
            Body::Plain(takes, gives, run) => {
                Call::new(self.name(), run).over(arguments, takes, gives)
            }
            Body::Built(build) => build(arguments),
        };
        built.map_err(|cause| format!("in {}: {cause}", self.usage))
    }
}
