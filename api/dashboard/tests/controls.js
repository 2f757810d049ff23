// The page by keyboard, with Back, and on a phone.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, eventually, isInSight, Node, PHONE, settled, shows, totals } from "./support.js";

describe("controls", () => {
  let node;
  before(async () => {
    node = await Node.start();
    const others = Array.from(
      { length: 8 },
      (_, place) => `CREATE VIEW another_${place} AS SELECT count(*) AS hits FROM quiet;`,
    );
    await node.post(
      "sql",
      `CREATE STREAM log (ts TIMESTAMP, kind TEXT) WITH (time = 'ts');
       CREATE STREAM quiet (n BIGINT); ${others.join("")}
       CREATE VIEW site WITH (bucket = '1h') AS SELECT kind, count(*) AS hits FROM log GROUP BY kind;
       CREATE RULE everything_that_happens AS SELECT * FROM log`,
    );
    await node.ingest(
      "log",
      [..."aaabbbc"].map((kind, day) => ({ ts: `2020-03-0${day + 1}T12:00:00Z`, kind })),
    );
  });
  after(() => node?.stop());

  const parameter = (page, name) => new URL(page.url()).searchParams.get(name);

  test("the arrow keys walk through the zones, past one that the view refuses", () =>
    node.visit("?view=site&tz=America/Sitka", async (page) => {
      const zones = page.getByLabel("Time zone");
      await totals(page, "Hits", "7");
      const all = await zones.locator("option").evaluateAll((it) => it.map(({ value }) => value));
      // Newfoundland is half an hour off the buckets.
      const walk = all.slice(all.indexOf("America/Sitka") + 1, all.indexOf("America/St_Johns") + 3);
      for (const zone of walk) {
        await zones.press("ArrowDown");
        await settled(page);
        assert.equal(parameter(page, "tz"), zone);
        assert.equal(await page.getByText("Times are in UTC").count(), +/St_Johns/.test(zone));
      }
      await page.goBack();
      assert.equal(parameter(page, "tz"), "America/Sitka");
    }));

  test("Back undoes a click, however often it was repeated", () =>
    node.visit("?view=site", async (page) => {
      const row = card(page, "Kind").getByText("c", { exact: true });
      for (let count = 0; count < 3; count++) {
        await row.click();
        await totals(page, "Hits", "1");
      }
      await page.goBack();
      await totals(page, "Hits", "7");
      // The panels follow the totals, and until then the row is about to become another.
      await settled(page);
      await row.click();
      for (let count = 0; count < 3; count++) {
        await page.getByRole("link", { name: "Cougar" }).click();
        await totals(page, "Hits", "7");
      }
      await page.goBack();
      await totals(page, "Hits", "1");
    }));

  test("the focus stays near when Enter takes away what had it", () =>
    node.visit("?view=site", async (page) => {
      await card(page, "Kind").locator("li a").last().press("Enter");
      await totals(page, "Hits", "1");
      await shows(card(page, "Kind").locator(":focus .label"), "c");
      await page.getByLabel("Remove filter: kind is c").press("Enter");
      await shows(page.locator(".toolbar :focus"), "Filter");
    }));

  test("a range cannot end before it begins", () =>
    node.visit("?view=site", async (page) => {
      await totals(page, "Hits", "7");
      await page.getByRole("button", { name: "Custom" }).click();
      const [from, to] = ["From", "To"].map((name) => page.getByLabel(name, { exact: true }));
      await from.fill("2020-03-05T00:00");
      await to.fill("2020-03-02T00:00");
      await page.getByRole("button", { name: "Show", exact: true }).click();
      assert.equal(await to.evaluate((it) => it.validationMessage), "To must be after From.");
      assert.equal(parameter(page, "from"), null);
      await from.fill("2020-03-01T00:00");
      await page.getByRole("button", { name: "Show", exact: true }).click();
      await totals(page, "Hits", "1");
    }));

  test("on a phone, a finger zooms the chart by a drag or a tap", () =>
    node.visit(
      "?view=site&step=1d",
      async (page) => {
        const plot = page.locator(".u-over");
        await plot.scrollIntoViewIfNeeded();
        const { x, y, width } = await plot.boundingBox();
        const screen = await page.context().newCDPSession(page);
        const touch = (type, ...shares) => {
          const touchPoints = shares.map((share) => ({ x: x + share * width, y: y + 40 }));
          return screen.send("Input.dispatchTouchEvent", { type, touchPoints });
        };
        await touch("touchStart", 1 / 6);
        await touch("touchMove", 2 / 6);
        await touch("touchMove", 3 / 6);
        await touch("touchEnd");
        await totals(page, "Hits", "3");
        await page.goBack();
        await totals(page, "Hits", "7");
        await settled(page);

        await plot.tap({ position: { x: width / 2, y: 40 } });
        await page.getByRole("button", { name: "Zoom in" }).tap();
        await totals(page, "Hits", "1");
        assert.equal(parameter(page, "from"), "2020-03-04T00:00:00Z");
      },
      PHONE,
    ));

  test("on a phone, the current tab and every counter are on the screen", () =>
    node.visit(
      "?view=site",
      async (page) => {
        await isInSight(page.getByLabel("Views").locator("[aria-current]"));
        for (const name of ["Rules", "Console"]) {
          await page.getByRole("link", { name, exact: true }).tap();
          await isInSight(page.getByLabel("Node").locator("[aria-current]"));
          await card(page, name === "Rules" ? "All rules" : "Streams").waitFor();
          await eventually(async () => {
            const edges = await page
              .locator(".records td.number")
              .evaluateAll((cells) => cells.map((cell) => cell.getBoundingClientRect().right));
            assert(edges.length > 5 && Math.max(...edges) <= PHONE.viewport.width, String(edges));
          });
        }
      },
      PHONE,
    ));
});
