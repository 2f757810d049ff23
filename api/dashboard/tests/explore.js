import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, before, describe, test } from "node:test";
import { card, DAY_MS, downloadCsv, eventually, hoursAgo, Node, shows, tile } from "./support.js";

const SQL = `
  CREATE STREAM visits (ts TIMESTAMP, page TEXT, age BIGINT, gender TEXT, user TEXT, ms DOUBLE)
  WITH (format = 'json', time = 'ts');
  CREATE VIEW site AS
  SELECT page, age, gender, count(*) AS hits, approx_count_distinct(user) AS people,
         approx_quantile(ms, 0.5) AS median_ms, topk(user, 3) AS regulars
  FROM visits GROUP BY ALL`;

function visit(hours, page, age, gender, user) {
  return { ts: hoursAgo(hours), page, age, gender, user, ms: 40 };
}

/** Six in the last week, four in the week before, and one that shows the data to reach that far. */
const VISITS = [
  visit(3, "/docs/sql/views", 20, "f", "ann"),
  visit(30, "/docs/sql/streams", 30, "f", "ann"),
  visit(50, "/docs/sql/views", 20, "m", "bob"),
  visit(70, "/docs/http", 20, "f", "ann"),
  visit(90, "/blog/hello", 30, "m", "bob"),
  visit(110, "/", 30, null, "cy"),
  ...[200, 220, 240, 260, 400].map((hours) => visit(hours, "/", 20, "f", "dee")),
];

describe("a view's dashboard", () => {
  let node;
  before(async () => {
    node = await Node.start();
    await node.post("sql", SQL);
    await node.ingest("visits", VISITS);
  });
  after(() => node?.stop());

  const hits = (page) => tile(page, "Hits").locator("strong");
  const labels = (page, title) => card(page, title).locator(".label");

  test("shows totals against the previous period, estimates with their error, and lists", () =>
    node.visit("", async (page) => {
      const foreign = () =>
        performance.getEntriesByType("resource").filter(({ name }) => !name.startsWith(origin));
      await shows(hits(page), "6");
      await shows(tile(page, "Hits").locator(".change"), "↑ 50% vs previous 7d");
      await shows(tile(page, "People").locator(".figure"), "3±0.81%");
      await shows(tile(page, "Median").locator(".figure"), "40 ms±1%");
      await shows(card(page, "Regulars").locator("li"), "ann3", "bob2", "cy1");
      await shows(card(page, "Gender").locator("li"), "f350%", "m233%", "(none)117%");
      await card(page, "Age by gender").getByRole("link", { name: "20, f: 2" }).waitFor();
      assert.deepEqual(await page.evaluate(foreign), []);
    }));

  test("filters on a click, and keeps its state in the address", () =>
    node.visit("", async (page) => {
      await card(page, "Age by gender").getByRole("link", { name: "20, f: 2" }).click();
      await shows(hits(page), "2");
      await tile(page, "People").click();
      await page.getByTitle("Step").selectOption("1d");
      await page.reload();
      await shows(page.locator(".chips a"), "ageis 20", "genderis f");
      await shows(page.locator(".timeline h2"), "People±0.81%");
      assert.equal(await page.getByTitle("Step").inputValue(), "1d");
      await page.getByLabel("Remove filter: gender is f").click();
      await shows(hits(page), "3");
      await page.goBack();
      await shows(hits(page), "2");
    }));

  test("filters on NULL and on a written condition, and explains a wrong one", () =>
    node.visit("", async (page) => {
      const filter = async (condition) => {
        await page.getByRole("button", { name: "Filter" }).click();
        await page.getByLabel("Where", { exact: true }).fill(condition);
        await page.keyboard.press("Enter");
      };
      await filter("agee > 20");
      await page.getByRole("alert").getByText('did you mean "age"').waitFor();
      await filter("age > 20");
      await shows(hits(page), "3");
      await card(page, "Gender").getByText("(none)").click();
      await shows(hits(page), "1");
      await filter("age > 90");
      await page.getByText("No events match").waitFor();
    }));

  test("opens paths level by level", () =>
    node.visit("", async (page) => {
      await shows(labels(page, "Page"), "/docs", "/", "/blog");
      await labels(page, "Page").first().click();
      await shows(labels(page, "Page"), "/docs/sql", "/docs/http");
      await labels(page, "Page").first().click();
      await shows(labels(page, "Page"), "/docs/sql/views", "/docs/sql/streams");
      await shows(hits(page), "3");
      await card(page, "Page").getByRole("link", { name: "docs", exact: true }).click();
      await card(page, "Page").getByText("Whole paths").click();
      await shows(labels(page, "Page"), "/docs/sql/views", "/docs/http", "/docs/sql/streams");
    }));

  test("has a chart that reads out by keyboard, marks the open step, splits and zooms", () =>
    node.visit("?step=1d&tz=Asia/Tokyo", async (page) => {
      const legend = page.locator(".timeline .legend li");
      await shows(legend, "This period", "Previous period", "Incomplete step");
      await page.locator(".chart").press("End");
      await page.locator(".readout").getByText("incomplete").waitFor();
      await page.keyboard.press("ArrowLeft");
      await page.locator(".readout").getByText("incomplete").waitFor({ state: "detached" });

      await page.getByLabel("Split by").selectOption("age");
      await shows(legend, "20", "30", "Incomplete step");
      const { x, y, width } = await page.locator(".u-over").boundingBox();
      await page.mouse.move(x + width / 6, y + 20);
      await page.mouse.down();
      await page.mouse.move(x + width / 2, y + 20, { steps: 3 });
      await page.mouse.up();
      await page.waitForURL(/from=/);
      const { from, to } = Object.fromEntries(new URL(page.url()).searchParams);
      assert.match(from, /T00:00:00\+09:00$/);
      assert.equal(Date.parse(to) - Date.parse(from), 3 * 86_400_000);
    }));

  test("gives a panel's CSV, and a curl command that works", () =>
    node.visit("?is.age=20", async (page) => {
      assert.equal(await downloadCsv(page, "Gender"), "gender,hits\nf,2\nm,1\n");
      const command = await page.locator("dialog pre").textContent();
      const reply = execFileSync("sh", ["-c", command], { stdio: "pipe" });
      assert.deepEqual(JSON.parse(reply).rows, [
        { gender: "f", hits: 2 },
        { gender: "m", hits: 1 },
      ]);
    }));

  test("fits a phone, and follows the system's theme until it is told otherwise", () =>
    node.visit(
      "",
      async (page) => {
        const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
        const width = () => page.evaluate(() => document.documentElement.scrollWidth);
        await shows(labels(page, "Regulars"), "ann", "bob", "cy");
        assert.equal(await width(), 360);
        assert.equal(await ground(), "rgb(19, 19, 22)");
        await page.getByLabel("Switch between light and dark").click();
        await page.goto(`${node.url}/?page=console`);
        await card(page, "Streams").waitFor();
        assert.equal(await width(), 360);
        assert.equal(await ground(), "rgb(247, 246, 243)");
      },
      { viewport: { width: 360, height: 740 }, colorScheme: "dark" },
    ));

  test("updates by itself without moving the focus, and says when the node is gone", () =>
    node.visit("?range=24h", async (page) => {
      await shows(hits(page), "1");
      await tile(page, "People").focus();
      await node.ingest("visits", [visit(0, "/", 20, "f", "eve")]);
      await shows(hits(page), "2");
      await shows(page.locator(":focus .name"), "People");
      await node.stop();
      await eventually(async () =>
        assert.match(await page.getByRole("alert").textContent(), /does not answer/),
      );
      await shows(page.locator(".liveness"), "Offline");
    }));
});

describe("honest answers", () => {
  let node;
  before(async () => {
    node = await Node.start();
    await node.post("sql", "CREATE STREAM s (ts TIMESTAMP, k TEXT) WITH (time = 'ts')");
    // Two events on each day that is over, and one so far today.
    const today = Date.now() - (Date.now() % DAY_MS);
    const days = Array.from({ length: 40 }, (_, place) => Math.ceil(place / 2));
    await node.ingest(
      "s",
      days.map((ago) => ({ ts: today - ago * DAY_MS, k: "a" })),
    );
    await node.post(
      "sql",
      `CREATE VIEW daily WITH (bucket = '1d') AS SELECT count(*) AS hits FROM s;
       CREATE RULE later AS SELECT ts FROM s;
       CREATE VIEW ruled AS SELECT count(*) AS hits FROM later;
       ALTER STREAM s ADD COLUMN added TEXT;
       CREATE VIEW grown AS SELECT count(*) AS hits FROM s`,
    );
    await node.post(
      "sql",
      `CREATE OR REPLACE VIEW grown AS
       SELECT count(*) AS hits, max(added) AS last, topk(added, 3) AS common FROM s`,
    );
  });
  after(() => node?.stop());

  test("no query ends inside the open bucket, which might close before the node reads it", () =>
    node.visit("?view=daily&range=7d", async (page) => {
      const ends = new Set();
      page.on("request", (request) => ends.add(new URL(request.url()).searchParams.get("to")));
      await page.reload();
      await shows(tile(page, "Hits").locator("strong"), "13");
      const times = [...ends].map(Date.parse).filter((time) => time > Date.now() - 2 * DAY_MS);
      assert.deepEqual(new Set(times.map((time) => time % DAY_MS)), new Set([0]));
    }));

  test("a day that is under way does not show as a fall", () =>
    node.visit("?view=daily&range=7d", async (page) => {
      await shows(tile(page, "Hits").locator("strong"), "13");
      await shows(tile(page, "Hits").locator(".change"), "level vs previous 7d");
      // A panel that is borrowed from `grown` has that view's own warning.
      await shows(page.locator(".notice.warning", { hasNotText: /^\s*common is/ }));
    }));

  test("a view with nothing to show still says what it missed", () =>
    node.visit("?view=ruled", async (page) => {
      await page.getByText("Waiting for events").waitFor();
      await page.getByText("the view is complete from").waitFor();
    }));

  test("measures that are not charted have their warnings too", () =>
    node.visit("?view=grown", async (page) => {
      await page.getByText(/^last is complete from/).waitFor();
      await card(page, "Common").getByText("common is complete from").waitFor();
    }));
});
