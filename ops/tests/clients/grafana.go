// Sends statements in the forms that Grafana's PostgreSQL data source uses, through its driver, pgx.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
)

const inSearchPath = `quote_ident(table_schema) IN (
	SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
	FROM generate_series(
		array_lower(string_to_array(current_setting('search_path'),','),1),
		array_upper(string_to_array(current_setting('search_path'),','),1)
	) as i,
	string_to_array(current_setting('search_path'),',') s
)`

func columnsOf(table string) string {
	return fmt.Sprintf(`SELECT quote_ident(column_name), data_type FROM information_schema.columns
		WHERE CASE WHEN array_length(parse_ident('%[1]s'),1) = 2
		THEN quote_ident(table_schema) = (parse_ident('%[1]s'))[1]
			AND quote_ident(table_name) = (parse_ident('%[1]s'))[2]
		ELSE quote_ident(table_name) = '%[1]s' AND %[2]s END`, table, inSearchPath)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	time.Local = time.UTC
	connection := must(pgx.Connect(ctx, "postgresql://me@"+os.Args[1]+"/cougar"))
	must(0, connection.Ping(ctx))
	expect := func(wanted string, sql string, arguments ...any) {
		rows := must(connection.Query(ctx, sql, arguments...))
		found := fmt.Sprint(must(pgx.CollectRows(rows, func(row pgx.CollectableRow) ([]any, error) {
			return row.Values()
		})))
		if found != wanted || !rows.CommandTag().Select() {
			log.Fatalf("%s\nwanted %s\nfound  %s, tagged %s", sql, wanted, found, rows.CommandTag())
		}
	}

	simple := pgx.QueryExecModeSimpleProtocol
	expect("[[1500]]", "SELECT current_setting('server_version_num')::int/100 as version", simple)
	expect("[]", "SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'", simple)
	expect("[[sites] [traffic] [visits]]", `SELECT quote_ident(table_name) FROM information_schema.tables
		WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog')
		ORDER BY CASE WHEN `+inSearchPath+` THEN 0 ELSE 1 END, 1`, simple)
	expect("[[site text] [is_paid boolean]]", columnsOf("sites"), simple)
	expect("[[site text] [is_paid boolean]]", columnsOf("public.sites"), simple)
	// A panel's bounds are inclusive and unaligned, and its interval may have an exponent.
	expect("[[1.770336e+09 a 3] [1.770336e+09 é 1]]", `SELECT
		floor(extract(epoch from time)/2.592e+06)*2.592e+06 AS "time", site AS metric, SUM(hits)
		FROM traffic WHERE time BETWEEN '2026-03-01T03:07:11.512Z' AND '2026-03-03T00:00:00.1Z'
		GROUP BY 1, 2 ORDER BY 1, 2`, simple)

	// By default pgx asks for the parameters' types, and sends and takes binary.
	expect("[[2026-03-02 11:00:00 +0000 UTC 6 true]]",
		"SELECT time, ms, hits > $1 FROM traffic WHERE site = $2 AND time >= $3 ORDER BY 1 LIMIT $4",
		0, "a", time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC), 5)
}
