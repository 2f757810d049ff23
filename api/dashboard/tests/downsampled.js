// Views whose old buckets are wider, and start at UTC's hours and days. The reader is west of UTC.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, DAY_MS, HOUR_MS, Node, settled, shows, tile, totals } from "./support.js";

const LOS_ANGELES = { timezoneId: "America/Los_Angeles" };
const TEN_MINUTES_MS = 600_000;
const TODAY = Date.now() - (Date.now() % DAY_MS);

/** So many days and hours from the start of UTC's today. */
function at(days, hours = 0) {
  return new Date(TODAY + days * DAY_MS + hours * HOUR_MS).toISOString();
}

describe("downsampled views", () => {
  let node;
  before(async () => {
    node = await Node.start();
    const streams = ["recent", "old"].map(
      (name) => `CREATE STREAM ${name}_log (ts TIMESTAMP, page TEXT) WITH (time = 'ts');
        CREATE VIEW ${name} WITH (bucket = '10m', downsample = '1h after 2d, 1d after 7d') AS
        SELECT count(*) AS hits, topk(page, 3) AS pages FROM ${name}_log;`,
    );
    await node.post(
      "sql",
      `${streams.join("")}
       CREATE VIEW fine WITH (bucket = '10m') AS SELECT count(*) AS hits FROM old_log`,
    );
    const steady = (from, to) =>
      Array.from({ length: (to - from) / TEN_MINUTES_MS }, (_, place) => ({
        ts: from + place * TEN_MINUTES_MS,
        page: "home",
      }));
    await node.ingest("recent_log", steady(TODAY - 70 * DAY_MS, Date.now() + HOUR_MS));
    // The clocks went back on 2 November.
    await node.ingest("old_log", steady(Date.parse("2025-10-20"), Date.parse("2025-11-20")));
  });
  after(() => node?.stop());

  const change = (page) => tile(page, "Hits").locator(".change");
  const visit = (search, use) => node.visit(search, use, LOS_ANGELES);

  test("steady traffic is level, whichever widths the two periods have", () =>
    visit("?view=recent", async (page) => {
      for (const range of [
        "range=7d",
        "range=30d",
        "from=-30h",
        "from=-4d",
        "from=-10d",
        `from=${at(-7, 8)}&to=${at(-4, 8)}`,
        `from=${at(-11, 8)}&to=${at(-3, 8)}`,
      ]) {
        await page.goto(`${node.url}/?view=recent&${range}`);
        assert.match(await change(page).textContent(), /^level vs/, range);
      }
    }));

  test("the title and the tooltip give the ranges that were read, across a change of the clocks", () =>
    visit("?view=old&from=2025-11-03&to=2025-11-07", async (page) => {
      await totals(page, "Hits", "576");
      assert.equal(await page.getByLabel("Step", { exact: true }).inputValue(), "1d");
      await shows(page.locator(".title p"), "3 Nov 2025, 16:00 – 7 Nov 2025, 16:00");
      assert.equal(
        await change(page).getAttribute("title"),
        "432 in 3 Nov 2025, 16:00 – 6 Nov 2025, 16:00\n432 in 30 Oct 2025, 17:00 – 2 Nov 2025, 16:00",
      );
    }));

  test("there is no change where the buckets are too wide to compare", () =>
    visit("?view=old&from=2025-11-10T10:00&to=2025-11-10T22:00", (page) =>
      shows(change(page), "buckets too wide to compare"),
    ));

  test("the previous period is drawn only in steps that its buckets can follow", () =>
    visit(`?view=recent&from=${at(-6)}&to=${at(-1)}&step=1h`, async (page) => {
      const readout = page.locator(".readout b");
      await settled(page);
      await page.locator(".chart").press("Home");
      await shows(readout.first(), "6");
      assert(!(await readout.allTextContents()).includes("144"));
      await page.goto(`${node.url}/?view=recent&from=${at(-6)}&to=${at(-1)}&step=1d&tz=UTC`);
      await settled(page);
      await page.locator(".chart").press("Home");
      await shows(readout, "144", "144");
    }));

  test("a panel borrowed from one says which range it counts", () =>
    visit("?view=fine&from=2025-11-10T15:50&to=2025-11-10T16:10", async (page) => {
      const panel = card(page, "Pages");
      await totals(page, "Hits", "2");
      await panel.getByText("Its buckets of 1d are too wide for this range.").waitFor();
      await panel.getByRole("link", { name: "Show 9 Nov 2025, 16:00 – 11 Nov" }).click();
      await totals(page, "Hits", "288");
      await shows(panel.locator("li"), "home288");
      await panel.getByText("Exact counts").waitFor();

      await page.goto(`${node.url}/?view=fine&from=2025-11-10&to=2025-11-12`);
      await shows(panel.locator("li"), "home432");
      await shows(
        panel.locator(".other-range"),
        "For 9 Nov 2025, 16:00 – 12 Nov 2025, 16:00, in whole buckets of 1d",
      );
      assert.equal(await panel.getByText("Exact counts").count(), 0);
    }));
});
