import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, before, describe, test } from "node:test";
import { card, downloadCsv, Node, shows } from "./support.js";

describe("the SQL page", () => {
  let node;
  before(async () => {
    node = await Node.start();
    await node.post(
      "sql",
      `CREATE STREAM log (ts TIMESTAMP, status BIGINT, user TEXT) WITH (time = 'ts');
       CREATE VIEW "order" WITH (bucket = '1h') AS
       SELECT status, count(*) AS hits, approx_count_distinct(user) AS people FROM log GROUP BY 1`,
    );
    const event = (day, status, user) => ({ ts: `2020-03-0${day}T12:00:00Z`, status, user });
    await node.ingest("log", [
      event(1, 200, "<b>ann</b>"),
      event(1, 500, "=bob"),
      event(2, 200, "=bob"),
      event(2, 200, "=bob"),
    ]);
  });
  after(() => node?.stop());

  const cells = (page) => card(page, "Result").locator("td");
  const run = async (page, sql) => {
    await page.getByLabel("Query").fill(sql);
    await page.keyboard.press("Control+Enter");
  };

  test("charts a result over time, with a line for each key, and keeps it in the address", () =>
    node.visit(
      "?page=sql",
      async (page) => {
        await page.getByText("Try an example").click();
        await shows(card(page, "Result").locator("th"), "time", "hits", "people ±0.81%");
        await run(
          page,
          `SELECT time::date AS day, status, MEASURE(hits) AS hits, MEASURE(people) AS people
           FROM "order" GROUP BY 1, 2 ORDER BY 1, 2`,
        );
        await shows(page.locator(".picture .legend li"), "200", "500");
        await page.locator(".chart").press("End");
        await shows(page.locator(".readout").locator("p, b"), "2020-03-02", "2", "–");
        await page.getByLabel("Column to chart").selectOption("people");
        await shows(page.locator(".picture h2"), "people±0.81%");
        await page.reload();
        await shows(page.locator(".picture h2"), "people±0.81%");
        await page.goBack();
        await page.goBack();
        await shows(card(page, "Result").locator("th"), "time", "hits", "people ±0.81%");
      },
      { timezoneId: "America/Los_Angeles" },
    ));

  test("shows other results as bars, with text as text, and gives their CSV and curl", () =>
    node.visit("?page=sql", async (page) => {
      await run(
        page,
        "SELECT user, count(*) AS n -- $(it's)\u001b\nFROM log GROUP BY 1 ORDER BY 2",
      );
      await shows(page.locator(".picture li"), "<b>ann</b>1", "=bob3");
      await shows(cells(page), "<b>ann</b>", "1", "=bob", "3");
      assert.equal(await downloadCsv(page, "Result"), `user,n\n<b>ann</b>,1\n"'=bob",3\n`);
      const command = await page.locator("dialog pre").textContent();
      assert(!command.includes("\u001b"));
      assert.equal(JSON.parse(execFileSync("sh", ["-c", command], { stdio: "pipe" })).rows[1].n, 3);
    }));

  test("marks a mistake, changes nothing, passes on warnings, and says when rows are cut", () =>
    node.visit("?page=sql", async (page) => {
      await run(page, 'SELECT hitz FROM "order"');
      await shows(page.locator(".editor mark"), "hitz");
      await run(page, 'DROP VIEW "order"');
      await page.getByRole("alert").getByText("only read").waitFor();
      await run(page, `SELECT MEASURE(hits) FROM "order" WHERE time >= '2020-03-01T12:30:00Z'`);
      await shows(cells(page), "2");
      await page.locator(".notice.warning").getByText("bucket").waitFor();
      assert.equal(await page.locator(".picture").isVisible(), false);
      await run(page, "SELECT * FROM generate_series(1, 1500)");
      await page.getByText(/^1,500 rows in .*; the first 1,000 are shown$/).waitFor();
    }));

  test("lines up a column's decimal points, and keeps its digits", () =>
    node.visit("?page=sql", async (page) => {
      await run(
        page,
        `SELECT a::double AS money, b::double AS fine, c::double AS whole
         FROM (VALUES (1799.1, 0.000125, 1), (2878.56, 12.5, 20), (-3, 100, NULL)) t(a, b, c)`,
      );
      const column = (place) => card(page, "Result").locator(`td:nth-child(${place}) bdi`);
      await shows(column(1), "1799.10", "2878.56", "-3.00");
      await shows(column(2), "0.000125", "12.50", "100.00");
      await shows(column(3), "1", "20", "NULL");
      const points = await column(2).evaluateAll((all) =>
        all.map(({ firstChild: text, ownerDocument }) => {
          const range = ownerDocument.createRange();
          range.setStart(text, text.data.indexOf("."));
          range.setEnd(text, text.length);
          return range.getBoundingClientRect().left;
        }),
      );
      assert(Math.max(...points) - Math.min(...points) < 2, `the points are at ${points}`);
    }));

  test("stops a statement that is taking long", () =>
    node.visit("?page=sql", async (page) => {
      await page.route("**/v1/select", () => {});
      await run(page, "SELECT 1");
      const failed = page.waitForEvent("requestfailed", (it) => it.url().endsWith("/select"));
      await page.getByRole("button", { name: "Stop" }).click();
      await failed;
      await shows(page.locator("#query-outcome"), "Stopped.");
    }));
});
