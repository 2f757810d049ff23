//! `hbase://HOST:PORT[,HOST:PORT]/TABLE?transport=framed&protocol=compact&partition=3`

/// The Thrift transport and protocol that a gateway was started with, which a client cannot detect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    pub framed: bool,
    pub compact: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Address {
    /// Each is `HOST:PORT`, and there is at least one.
    pub gateways: Vec<String>,
    pub table: String,
    pub dialect: Dialect,
    pub partition: Option<u32>,
}

impl Address {
    /// Parses what follows `hbase://`.
    pub fn parse(text: &str) -> Result<Address, String> {
        let (text, options) = text.split_once('?').unwrap_or((text, ""));
        let (gateways, table) = text.split_once('/').ok_or("it names no table")?;
        let gateways = gateways.split(',').map(parse_gateway).collect::<Result<_, _>>()?;
        let (mut dialect, mut partition) = (Dialect::default(), None);
        for option in options.split('&').filter(|option| !option.is_empty()) {
            match option {
                "transport=framed" => dialect.framed = true,
                "transport=buffered" => dialect.framed = false,
                "protocol=compact" => dialect.compact = true,
                "protocol=binary" => dialect.compact = false,
                _ if let Some(Ok(number)) = option.strip_prefix("partition=").map(str::parse) => {
                    partition = Some(number)
                }
                _ => {
                    return Err(format!(
                        "{option:?} is not an option (there are transport=buffered or framed, protocol=binary or compact, and partition=NUMBER)"
                    ));
                }
            }
        }
        Ok(Address { gateways, table: parse_table(table)?, dialect, partition })
    }
}

fn parse_gateway(text: &str) -> Result<String, String> {
    match text.rsplit_once(':') {
        Some((host, port))
            if !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0) =>
        {
            Ok(text.to_owned())
        }
        _ => Err(format!("{text:?} is not a Thrift gateway's HOST:PORT")),
    }
}

fn parse_table(text: &str) -> Result<String, String> {
    // HBase lists the tables of its default namespace without it.
    let table = text.strip_prefix("default:").unwrap_or(text);
    let is_name = |name: &str| {
        name.starts_with(|first: char| first != '-' && first != '.')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
    };
    if table.splitn(2, ':').all(is_name) {
        return Ok(table.to_owned());
    }
    Err(format!(
        "{text:?} is not a table's name (letters, digits, _, - and ., perhaps after NAMESPACE:)"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gateways_table_and_options_are_read() {
        let address =
            Address::parse("a:1,[::1]:9090/logs:cougar?transport=framed&protocol=compact").unwrap();
        assert_eq!(address.gateways, ["a:1", "[::1]:9090"]);
        assert_eq!(address.table, "logs:cougar");
        assert_eq!(address.dialect, Dialect { framed: true, compact: true });
        let plain = Address::parse("a:1/default:t").unwrap();
        assert_eq!((plain.table.as_str(), plain.dialect), ("t", Dialect::default()));
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("a:1", "names no table"),
            ("a/t", "HOST:PORT"),
            ("a:1,/t", "HOST:PORT"),
            ("a:70000/t", "HOST:PORT"),
            ("a:1/", "table's name"),
            ("a:1/t/u", "table's name"),
            ("a:1/t?transport=http", "\"transport=http\" is not an option"),
        ] {
            assert!(Address::parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
