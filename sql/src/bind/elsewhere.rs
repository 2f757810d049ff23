//! Functions that other databases have under names which no spelling check would lead from.

/// The names, and what to write here.
const EQUIVALENTS: [(&str, &str); 14] = [
    (
        "percentile_cont percentile_disc percentile approx_percentile quantile quantiles quantile_cont \
         quantileexact quantiletdigest",
        "approx_quantile(x, 0.95)",
    ),
    ("uniq uniqcombined uniqhll12 approx_distinct hll cardinality", "approx_count_distinct(x)"),
    ("uniqexact count_distinct countdistinct", "count(DISTINCT x)"),
    ("countif count_if", "count(*) FILTER (WHERE ...)"),
    ("sumif avgif uniqif", "an aggregate with FILTER (WHERE ...)"),
    ("argmax max_by", "arg_max(x, by)"),
    ("argmin min_by", "arg_min(x, by)"),
    ("mode approx_top_k", "topk(x, 10)"),
    ("ifnull nvl", "coalesce(a, b)"),
    ("if iif", "CASE WHEN ... THEN ... ELSE ... END"),
    ("time_bucket tostartofinterval", "date_bin(INTERVAL '5 minutes', time)"),
    ("strftime date_format formatdatetime", "to_char(time, 'YYYY-MM-DD')"),
    ("json_value json_extract_string jsonextractstring", "json_extract(text, '/a/b')"),
    ("arrayjoin explode", "unnest(x)"),
];

pub(super) fn equivalent(name: &str) -> Option<&'static str> {
    let found = EQUIVALENTS.iter().find(|(names, _)| names.split(' ').any(|it| it == name));
    found.map(|(_, ours)| *ours)
}
