//! The logs of well-known programs whose lines no general pattern reads rightly.

use super::{Draft, Sample, text};

pub(super) struct Layout {
    /// A group `ts` is the time, and the others are columns.
    pub pattern: &'static str,
    pub options: &'static [(&'static str, &'static str)],
    /// A record, and its time in UTC where it has no year or zone of its own.
    #[cfg_attr(not(test), expect(dead_code, reason = "only a test reads it"))]
    pub sample: (&'static str, &'static str),
}

pub(super) const LAYOUTS: &[Layout] = &[
    // klog and glog
    Layout {
        pattern: r"^(?P<level>[IWEF])(?P<ts>\d{4} [\d:]{8}\.\d+) +\d+ (?P<file>[^ :\]]+):\d+\] (?P<message>.*)",
        options: &[("time_format", "%m%d %H:%M:%S%.f")],
        sample: (
            "W0305 10:00:00.250000   12 a.go:7] since 2020-01-01 08:00:00",
            "2025-03-05T10:00:00.25Z",
        ),
    },
    // glog, from version 0.5 on
    Layout {
        pattern: r"^(?P<level>[IWEF])(?P<ts>\d{8} [\d:]{8}\.\d+) +\w+ (?P<file>[^ :\]]+):\d+\] (?P<message>.*)",
        options: &[("time_format", "%Y%m%d %H:%M:%S%.f")],
        sample: ("E20240305 10:00:00.250000 12 a.cc:7] gone", "2024-03-05T10:00:00.25Z"),
    },
    // MySQL's general log
    Layout {
        pattern: r"^(?P<ts>\d{4}-\S+)\t +(?P<connection_id>\d+) (?P<command>[A-Z][A-Za-z ]*)\t(?P<message>.*)",
        options: &[],
        sample: (
            "2024-03-05T10:00:00.250000Z\t   12 Query\tSELECT a, b",
            "2024-03-05T10:00:00.25Z",
        ),
    },
    // MySQL's and MariaDB's slow queries. Their `# Time` is left out when it repeats.
    Layout {
        pattern: concat!(
            r"(?s)^# User@Host: (?P<user>[^\[ ]*)\S* @ (?P<host>\S*).*?# Query_time: (?P<query_seconds>\S+)",
            r"\s+Lock_time: (?P<lock_seconds>\S+)\s+Rows_sent: (?P<rows_sent>\d+)\s+Rows_examined: ",
            r"(?P<rows_examined>\d+).*?SET (?:\w+=\d+,)*timestamp=(?P<ts>\d+);\s*",
            r"(?P<query>.*?)(?:;[ \r]*\n|;?\s*$)",
        ),
        options: &[("record_start", "^# User@Host: ")],
        sample: (
            "# Time: 240305 10:00:00\n# User@Host: a[a] @ db []\n# Query_time: 2.5  Lock_time: 0.1  \
             Rows_sent: 1  Rows_examined: 9\nuse shop;\nSET timestamp=1709632800;\nSELECT\n1;",
            "2024-03-05T10:00:00Z",
        ),
    },
    // AWS's application and classic load balancers. A figure is -1 where there is none.
    Layout {
        pattern: concat!(
            r"^(?:[a-z2]+ )?(?P<ts>\d{4}-\S+Z) (?P<balancer>\S+) (?P<client>\S+):\d+ (?P<target>\S+) \S+ ",
            r"(?:-1|(?P<target_seconds>\S+)) \S+ (?P<status>\d+|-) (?P<target_status>\d+|-) ",
            r#"(?P<received_bytes>\d+) (?P<sent_bytes>\d+) "(?P<method>\S+) (?P<url>[^ ?]*)[^"]*""#,
            r#"(?: "(?P<agent>(?:[^"\\]|\\.)*)")?"#,
        ),
        options: &[],
        sample: (
            r#"h2 2024-03-05T10:00:00.25Z app/a/1 192.0.2.1:5 - -1 -1 -1 503 - 10 20 "GET https://a.example:443/?b HTTP/2.0" "curl/8" -"#,
            "2024-03-05T10:00:00.25Z",
        ),
    },
    // S3's access logs
    Layout {
        pattern: concat!(
            r"^[0-9a-f]{64} (?P<bucket>\S+) \[(?P<ts>[^\]]+)\] (?P<client>\S+) (?P<user>\S+) \S+ ",
            r#"(?P<action>\S+) (?P<path>\S+) (?:"[^"]*"|-) (?P<status>\S+) (?P<error>\S+) (?P<bytes>\S+) "#,
            r"\S+ (?P<total_ms>\S+)",
        ),
        options: &[],
        sample: (
            r#"0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef logs [05/Mar/2024:10:00:00 +0000] 192.0.2.1 - 7A REST.GET.OBJECT a.txt "GET /a.txt HTTP/1.1" 200 - 5 5 9 8 "-" "curl/8" -"#,
            "2024-03-05T10:00:00Z",
        ),
    },
    // Squid
    Layout {
        pattern: concat!(
            r"^(?P<ts>\d{10}\.\d{3}) +(?P<elapsed_ms>\d+) (?P<client>\S+) (?P<result>[A-Z_]+)/(?P<status>\d+) ",
            r"(?P<bytes>\d+) (?P<method>\S+) (?P<url>\S+)",
        ),
        options: &[],
        sample: (
            "1709632800.250     9 192.0.2.1 TCP_MISS/200 5 GET http://a.example/ - -",
            "2024-03-05T10:00:00.25Z",
        ),
    },
    // Spark, whose year comes first
    Layout {
        pattern: r"^(?P<ts>\d\d/\d\d/\d\d [\d:]{8}) (?P<level>DEBUG|INFO|WARN|ERROR) (?P<logger>[\w.$]+): (?P<message>.*)",
        options: &[("time_format", "%y/%m/%d %H:%M:%S")],
        sample: ("24/03/05 10:00:00 INFO Executor: done", "2024-03-05T10:00:00Z"),
    },
    // HDFS
    Layout {
        pattern: r"^(?P<ts>\d{6} \d{6}) \d+ (?P<level>[A-Z]+) (?P<logger>\S+): (?P<message>.*)",
        options: &[("time_format", "%y%m%d %H%M%S")],
        sample: ("240305 100000 12 INFO dfs.DataNode: done", "2024-03-05T10:00:00Z"),
    },
    // Android's logcat
    Layout {
        pattern: r"^(?P<ts>\d\d-\d\d [\d:]{8}\.\d+) +\d+ +\d+ (?P<level>[VDIWEF]) (?P<tag>.*?) *: ?(?P<message>.*)",
        options: &[("time_format", "%m-%d %H:%M:%S%.f")],
        sample: ("03-05 10:00:00.250  12  13 D Power: on", "2025-03-05T10:00:00.25Z"),
    },
];

/// A library may write a few lines in its own layout among its program's, so it must read a fair share.
pub(super) fn detect(sample: Sample) -> Option<Draft> {
    let records =
        |draft: &Draft| draft.decode(sample.head(), &mut drop).map_or(0, |it| it.accepted);
    let known = LAYOUTS.iter().find_map(|Layout { pattern, options, .. }| {
        let with = |draft: Draft, (option, value): &(&'static str, &str)| draft.with(option, value);
        text::fitting(options.iter().fold(text::regex(pattern)?, with), sample)
    })?;
    let timed = text::timed_lines(sample).map_or(0, |draft| records(&draft));
    (records(&known) * 2 > timed).then_some(known)
}
