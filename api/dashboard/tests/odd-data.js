import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, before, describe, test } from "node:test";
import { card, downloadCsv, hoursAgo, Node, shows, tile } from "./support.js";

const MANY_KEYS = Array.from({ length: 14 }, (_, place) => `id % ${place + 2} AS k${place}`);
const SQL = `
  CREATE STREAM notes (ts TIMESTAMP, text TEXT) WITH (format = 'json', time = 'ts');
  CREATE VIEW texts AS
  SELECT text AS "<i>Text</i>", count(*) AS hits, topk(text, 9) AS common FROM notes GROUP BY 1;

  CREATE STREAM old (ts TIMESTAMP, id BIGINT, ok BOOLEAN) WITH (format = 'json', time = 'ts');
  CREATE VIEW ids AS SELECT id, ok, count(*) AS hits, sum(id) AS total FROM old GROUP BY ALL;
  CREATE VIEW daily WITH (bucket = '1d') AS SELECT count(*) AS hits, max(ts) AS latest FROM old;
  CREATE VIEW lists AS SELECT ok, topk(id, 2) AS common FROM old GROUP BY ok;
  CREATE VIEW wide AS SELECT ${MANY_KEYS}, count(*) AS hits FROM old GROUP BY ALL`;

/** In the order of their bytes. */
const TEXTS = [
  '"><img src=x onerror=alert(1)>',
  "$(echo no) `echo no` \\ %41 & +",
  "' OR 'a' = 'a",
  "<script>alert(1)</script>",
  "=1+1",
  "line\nbreak\u001b[0m",
];

describe("odd data", () => {
  let node;
  before(async () => {
    node = await Node.start();
    await node.post("sql", SQL);
    await node.ingest(
      "notes",
      TEXTS.map((text) => ({ ts: hoursAgo(0.1), text })),
    );
    await node.ingest("old", [
      '{"ts": "2015-05-17T10:00:00Z", "id": 9007199254740993, "ok": true}',
      '{"ts": "2015-05-18T10:00:00Z", "id": 9007199254740993, "ok": true}',
      '{"ts": "2015-05-20T23:00:00Z", "id": 9007199254740992, "ok": false}',
    ]);
  });
  after(() => node?.stop());

  const hits = (page) => tile(page, "Hits").locator("strong");

  test("markup, SQL, formulas and shell words in names and keys stay text", () =>
    node.visit("?view=texts", async (page) => {
      const labels = card(page, "<i>Text</i>").locator(".label");
      await shows(card(page, "Common").locator(".label"), ...TEXTS);
      assert.equal(await page.locator("main img, main script, main i").count(), 0);
      assert.match(await downloadCsv(page, "<i>Text</i>"), /^"?'=1\+1"?,1$/m);
      await page.keyboard.press("Escape");

      for (const [place, text] of TEXTS.entries()) {
        await shows(labels, ...TEXTS);
        await labels.nth(place).click();
        await shows(labels, text);
        await page.getByLabel("Export Totals").click();
        const command = await page.locator("dialog[open] pre").textContent();
        assert.deepEqual(JSON.parse(execFileSync("sh", ["-c", command], { stdio: "pipe" })).rows, [
          { hits: 1 },
        ]);
        await page.keyboard.press("Escape");
        await page.goBack();
      }
    }));

  test("data from years ago opens filled, and integers keep every digit", () =>
    node.visit("?view=ids", async (page) => {
      await shows(card(page, "Id").locator(".label"), "9007199254740993", "9007199254740992");
      assert.equal(
        await tile(page, "Total").locator("strong").getAttribute("title"),
        "27,021,597,764,222,978",
      );
      await card(page, "Id").getByText("9007199254740993").click();
      await card(page, "Ok").getByText("true").click();
      await shows(page.locator(".chips a"), "idis 9007199254740993", "okis true");
      await shows(hits(page), "2");
      await page.getByRole("link", { name: "24h" }).click();
      await page.getByText("Show all the data").click();
      await hits(page).waitFor();
    }));

  test("day-wide buckets fall back to UTC, and a view with no keys borrows panels", () =>
    node.visit(
      "?view=daily",
      async (page) => {
        await page.getByText("Times are in UTC").waitFor();
        await shows(hits(page), "3");
        await shows(tile(page, "Latest").locator("strong"), "2015-05-20T23:00:00Z");
        await shows(page.getByTitle("Step").locator("option"), "by 1d");
        await shows(page.locator(".segments a"), "7d", "30d", "90d", "1y", "All");
        await card(page, "Id").getByText("9007199254740992").click();
        await shows(page.locator("h1"), "ids");
        await shows(hits(page), "1");
      },
      { timezoneId: "Asia/Kolkata" },
    ));

  test("a stream opens on its own view, even if all its events lie ahead", async () => {
    await node.post(
      "sql",
      `CREATE STREAM east (ts TIMESTAMP) WITH (format = 'json', time = 'ts');
       CREATE VIEW early AS SELECT count(*) AS hits FROM east`,
    );
    await node.ingest("east", [{ ts: hoursAgo(-9) }]);
    await node.visit("?stream=east", async (page) => {
      await shows(page.locator("h1"), "early");
      await shows(hits(page), "1");
    });
  });

  test("a lone step stands in the middle of the chart", () =>
    node.visit("?view=ids&from=2015-05-17T10:00:00Z&to=2015-05-17T10:01:00Z", async (page) => {
      await page.locator(".u-over").waitFor();
      await page.locator(".chart").press("Home");
      const [plot, cursor] = await Promise.all(
        [".u-over", ".u-cursor-pt"].map((part) => page.locator(part).boundingBox()),
      );
      assert(Math.abs((cursor.x - plot.x) / plot.width - 0.5) < 0.05);
    }));

  test("a range can be typed in", () =>
    node.visit("?view=ids&tz=Europe/Paris", async (page) => {
      await page.getByRole("button", { name: "Custom" }).click();
      await page.getByLabel("From", { exact: true }).fill("2015-05-18T00:00");
      await page.getByLabel("To", { exact: true }).fill("2015-05-21T00:00");
      await page.getByRole("button", { name: "Show", exact: true }).click();
      await shows(hits(page), "1");
    }));

  test("views with only lists or with many keys show, and a missing one is named", () =>
    node.visit("?view=lists&is.ok=true", async (page) => {
      await shows(card(page, "Common").locator("li"), "90071992547409932");
      assert.equal(await page.locator(".timeline").isVisible(), false);
      await page.getByRole("link", { name: "wide" }).click();
      await page.getByText("Show all 15 panels").click();
      await card(page, "K13").locator(".label").first().waitFor();
      await page.goto(`${node.url}/?view=gone`);
      await page.getByText('There is no view "gone"').waitFor();
    }));
});
