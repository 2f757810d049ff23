// Which times a page counts, and what it compares them with. The reader is west of UTC.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, DAY_MS, HOUR_MS, hoursAgo, Node, settled, shows, tile, totals } from "./support.js";

const NEW_YORK = { timezoneId: "America/New_York" };
/** Its clocks never change, so tests of the present pass on any day. */
const HONOLULU = { timezoneId: "Pacific/Honolulu" };
const THIS_HOUR = Date.now() - (Date.now() % HOUR_MS);

function times(from, count, stepMs) {
  return Array.from({ length: count }, (_, place) => ({ ts: from + place * stepMs }));
}

describe("periods", () => {
  let node;
  before(async () => {
    node = await Node.start();
    const names = ["steady", "autumn", "ahead", "stray", "slight", "burst"];
    const streams = names.map(
      (
        name,
      ) => `CREATE STREAM ${name}_log (ts TIMESTAMP, load BIGINT, page TEXT) WITH (time = 'ts');
        CREATE VIEW ${name} WITH (bucket = '${name === "burst" ? "1m" : "1h"}') AS
        SELECT count(*) AS hits, sum(load) AS load FROM ${name}_log;`,
    );
    await node.post(
      "sql",
      `${streams.join("")}
       CREATE VIEW tops WITH (bucket = '1h') AS SELECT topk(page, 3) AS pages FROM burst_log`,
    );
    // An event an hour, into the next one in case it begins meanwhile. A week ago they were heavier.
    const steady = times(THIS_HOUR + HOUR_MS, 500, -HOUR_MS);
    const july = Date.parse("1995-07-01T12:00:00-04:00");
    await Promise.all([
      node.ingest(
        "steady_log",
        steady.map(({ ts }, place) => ({ ts, load: place < 120 ? 1 : 10 })),
      ),
      node.ingest("autumn_log", times(Date.parse("2025-10-25T00:00:00Z"), 400, HOUR_MS)),
      node.ingest("ahead_log", [{ ts: hoursAgo(30) }, { ts: hoursAgo(2) }, { ts: hoursAgo(-9) }]),
      node.ingest("stray_log", [{ ts: "0001-01-01T00:00:00Z" }, ...times(july, 6, HOUR_MS)]),
      node.ingest("slight_log", [{ ts: "2015-01-01T00:00:00Z" }, ...times(july, 200, 60_000)]),
      node.ingest(
        "burst_log",
        times(july, 120, 60_000).map(({ ts }) => ({ ts, page: "home" })),
      ),
    ]);
  });
  after(() => node?.stop());

  const change = (page, name) => tile(page, name).locator(".change");

  test("a range that ends in the future is compared as far as it has come, by the node's clock", () => {
    const date = (days) => new Date(THIS_HOUR + days * DAY_MS).toISOString().slice(0, 10);
    return node.visit(
      `?view=steady&from=${date(-2)}&to=${date(5)}&step=1d`,
      async (page) => {
        await shows(change(page, "Hits"), "level vs previous period");
        await page.locator(".chart canvas").waitFor();
        await page.locator(".chart").press("End");
        await shows(page.locator(".readout b"), "–", "24");

        await page.clock.setSystemTime(Date.now() + 3 * DAY_MS);
        await page.reload();
        await shows(change(page, "Hits"), "level vs previous period");
      },
      HONOLULU,
    );
  });

  test("a relative or epoch start is compared with the period just before it", () =>
    node.visit(
      "?view=steady&from=-1d",
      async (page) => {
        await shows(change(page, "Load"), "level vs previous period");
        const dayAgo = THIS_HOUR - DAY_MS;
        for (const range of [`from=${dayAgo / 1e3}`, `from=${dayAgo}&to=now`, "from=-2d&to=-1d"]) {
          await page.goto(`${node.url}/?view=steady&${range}`);
          await shows(change(page, "Load"), "level vs previous period");
        }
      },
      HONOLULU,
    ));

  test("days are compared with days when the clocks change", () =>
    node.visit(
      "?view=autumn&from=2025-11-02&to=2025-11-04",
      async (page) => {
        await totals(page, "Hits", "49");
        assert.equal(
          await change(page, "Hits").getAttribute("title"),
          "49 in 2 Nov 2025, 00:00 – 4 Nov 2025, 00:00\n48 in 31 Oct 2025, 00:00 – 2 Nov 2025, 00:00",
        );
        await page.locator(".legend").getByText("Previous period").waitFor();
      },
      NEW_YORK,
    ));

  test("a link shows the same totals to a reader in another zone", async () => {
    let link;
    await node.visit(
      "?view=autumn&from=2025-11-02&to=2025-11-03",
      async (page) => {
        await totals(page, "Hits", "25");
        link = page.url();
      },
      NEW_YORK,
    );
    await node.visit(link, (page) => totals(page, "Hits", "25"), { timezoneId: "Asia/Tokyo" });
  });

  test("a view opens with its events that are dated ahead, and says where they are left out", () =>
    node.visit(
      "?view=ahead",
      async (page) => {
        await totals(page, "Hits", "3");
        await page.getByText("This range includes them").waitFor();
        await page.getByRole("link", { name: "24h", exact: true }).click();
        await totals(page, "Hits", "1");
        await page.getByRole("link", { name: "Include them" }).click();
        await totals(page, "Hits", "2");
      },
      NEW_YORK,
    ));

  test("an event in the year 1, or a lone one years later, does not flatten the chart", () =>
    node.visit(
      "?view=stray",
      async (page) => {
        await totals(page, "Hits", "6");
        await shows(page.locator(".title p"), "1 Jul 1995, 12:00 – 1 Jul 1995, 18:00");
        await page.getByRole("link", { name: "Show them" }).click();
        await totals(page, "Hits", "1");

        await page.goto(`${node.url}/?view=slight`);
        await totals(page, "Hits", "200");
        await page.getByText("are left out: 1 Jan 2015").waitFor();
      },
      NEW_YORK,
    ));

  test("a panel borrowed from a coarser view never passes another range off as the page's", () =>
    node.visit(
      "?view=burst&from=1995-07-01T12:10&to=1995-07-01T12:20",
      async (page) => {
        const panel = card(page, "Pages");
        await totals(page, "Hits", "10");
        await panel.getByText("too wide for this range").waitFor();
        await shows(panel.locator("li"));
        await panel.getByRole("link", { name: "Show 1 Jul 1995, 12:00 – 13:00" }).click();
        await totals(page, "Hits", "60");
        await shows(panel.locator("li"), "home60");
        await panel.getByText("Exact counts").waitFor();

        await page.goto(`${node.url}/?view=burst&from=1995-07-01T12:10&to=1995-07-01T14:00`);
        await totals(page, "Hits", "110");
        await settled(page);
        await shows(panel.locator("li"), "home120");
        await panel.getByText("For 1 Jul 1995, 12:00 – 14:00, in whole buckets of 1h").waitFor();
        assert.equal(await panel.getByText("Exact counts").count(), 0);
      },
      NEW_YORK,
    ));
});
