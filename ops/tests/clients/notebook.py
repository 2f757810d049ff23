"""psycopg 3 and 2, and pandas through SQLAlchemy."""

import sys
import threading
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import psycopg
import sqlalchemy

ADDRESS = f"me@{sys.argv[1]}/any"
ENDLESS = "SELECT count(*) FROM generate_series(1, 100000000000)"


def refusal(database, sql):
    try:
        database.execute(sql)
    except psycopg.Error as error:
        database.rollback()
        return error
    raise AssertionError(f"{sql} ran")


with psycopg.connect(f"postgresql://{ADDRESS}") as database:
    noon = datetime(2026, 3, 1, 12, 0, 0, 250, UTC)
    values = [True, -7, 2**40, 0.1, "it's é", noon, noon.replace(tzinfo=None), date(1999, 1, 2)]
    for mark in ("%t", "%b"):
        for binary in (False, True):
            sql = f"SELECT {', '.join([mark] * len(values))}, NULL"
            assert database.execute(sql, values, binary=binary).fetchall() == [(*values, None)]
        sql = f"""SELECT sum(hits) * {mark} FROM traffic
                  WHERE site = ANY({mark}) AND time >= {mark} - {mark}"""
        given = [Decimal("1.5"), ["a", "b'c"], noon, timedelta(hours=3)]
        assert database.execute(sql, given, prepare=True).fetchall() == [(4.5,)]

    notices = []
    database.add_notice_handler(lambda notice: notices.append(notice.severity))
    sql = "SELECT MEASURE(visitors) FROM traffic WHERE time >= '2026-03-01 10:20'"
    assert database.execute(sql).fetchall() == [(2,)]
    assert notices == ["WARNING", "NOTICE"], notices

    assert "MEASURE" in str(refusal(database, "SELECT sum(visitors) FROM traffic"))
    assert "AT TIME ZONE" in str(refusal(database, "SET TIME ZONE 'Asia/Kolkata'"))
    threading.Timer(1, database.cancel).start()
    assert "user request" in str(refusal(database, ENDLESS))
    database.execute("SET statement_timeout = '50ms'")
    assert isinstance(refusal(database, ENDLESS), psycopg.errors.QueryCanceled)

for driver in ("psycopg", "psycopg2"):
    engine = sqlalchemy.create_engine(f"postgresql+{driver}://{ADDRESS}")
    frame = pd.read_sql(
        """SELECT date_trunc('day', time) AS day, MEASURE(visitors) AS visitors, MEASURE(ms) AS ms
           FROM traffic JOIN sites USING (site) WHERE is_paid = %(paid)s GROUP BY 1 ORDER BY 1""",
        engine,
        params={"paid": True},
        index_col="day",
    )
    assert list(frame.index) == list(pd.date_range("2026-03-01", periods=2, tz="UTC"))
    assert frame.to_dict("list") == {"visitors": [2, 1], "ms": [1.5, 6.0]}
    assert sqlalchemy.inspect(engine).get_view_names() == ["traffic"]
    engine.dispose()
