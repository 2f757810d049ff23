// "Show events" lists just the events that a number counts.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, Node, shows } from "./support.js";

const SQL = `
  CREATE STREAM log (at TIMESTAMP, id BIGINT, url TEXT, age BIGINT, status BIGINT, tags TEXT)
  WITH (time = 'at');
  CREATE TABLE owners (id BIGINT PRIMARY KEY, at TEXT, team TEXT);
  INSERT INTO owners VALUES (1, 'x', 'red'), (2, 'x', 'blue');
  CREATE VIEW site WITH (bucket = '5m') AS
  SELECT url_path(url) AS url, /* FROM, in tens */ age - age % 10 "Band",
         count(*) AS hits, count(*) FILTER (WHERE status >= 500) AS errors,
         topk(url_param(url, 'q'), 3) AS words
  FROM log WHERE status <> 404 OR url = ' GROUP BY ' -- not those
  GROUP BY ALL;
  CREATE VIEW teams AS
  SELECT o.team, unnest(tags) AS tag, count(*) FROM log l LEFT JOIN owners o ON o.id = l.id GROUP BY ALL`;

const EVENTS = [
  ["2020-03-01T23:30:00.25-05:00", "/docs/a?q=it's", 21, 200, ["a", "b"]],
  ["2020-03-01T23:40:00-05:00", "/docs/b?q=x", 29, 500, ["b"]],
  ["2020-03-01T23:50:00-05:00", "/docs/a", 25, 404, []],
  ["2020-03-02T00:00:00-05:00", "/blog/a", 35, 200, []],
  ["2020-03-03T12:00:00-05:00", "/blog/a", null, 200, []],
].map(([at, url, age, status, tags], place) => ({ at, id: place + 1, url, age, status, tags }));

describe("show events", () => {
  let node;
  before(async () => {
    node = await Node.start();
    await node.post("sql", SQL);
    await node.ingest("log", EVENTS);
  });
  after(() => node?.stop());

  const column = (page, number) => page.locator(`dialog td:nth-child(${number})`);
  const lists = async (page, subject, ...ids) => {
    await page.getByLabel(`Show events of ${subject}`, { exact: true }).click();
    await shows(column(page, 2), ...ids.map(String));
    await page.keyboard.press("Escape");
  };

  test("from a row, by the view's own expressions, WHERE and FILTER", () =>
    node.visit("?view=site", async (page) => {
      await lists(page, "Band 20", 2, 1);
      await lists(page, "Band (none)", 5);
      await lists(page, "url /blog", 5, 4);
      await lists(page, "words it's", 1);
      await page.goto(`${node.url}/?view=site&measure=errors`);
      await lists(page, "url /docs", 2);
      await page.goto(`${node.url}/?view=site&where=url LIKE '%25/a' AND "Band" * 2 = 40`);
      await lists(page, "site", 1);
    }));

  test("from a view that joins a table and unnests a list", () =>
    node.visit("?view=teams", async (page) => {
      await lists(page, "team red", 1);
      await lists(page, "tag b", 2, 1);
      await lists(page, "tag (none)", 5, 4, 3);
    }));

  test("from a step, in the reader's zone, and on to the SQL page", () =>
    node.visit(
      "?view=site&step=1d&from=2020-03-01&to=2020-03-04",
      async (page) => {
        await page.locator(".u-over").click({ position: { x: 3, y: 60 } });
        await page.locator(".readout").getByText("Show events").click();
        await shows(column(page, 1), "2020-03-01 23:40:00", "2020-03-01 23:30:00.25");
        await page.keyboard.press("Escape");

        await page.keyboard.press("End");
        await page.keyboard.press("Enter");
        await page.keyboard.press("Enter");
        await shows(column(page, 2), "5");
        await page.getByText("Open in SQL").click();
        await shows(card(page, "Result").locator("td:nth-child(2)"), "5");
        assert.match(await page.getByLabel("Query").inputValue(), /^SELECT \* FROM log\n/);
      },
      { timezoneId: "America/New_York" },
    ));
});
