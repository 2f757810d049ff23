// Nothing is cut off at an edge without a sign.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, eventually, HOUR_MS, Node, PHONE, settled } from "./support.js";

const DESKTOP = { viewport: { width: 1_280, height: 900 } };
const LOS_ANGELES = { timezoneId: "America/Los_Angeles" };

/** Runs in the page. Notes the texts of the latest drawing, and whether each was on the canvas. */
function watchCanvas() {
  const { prototype } = globalThis.CanvasRenderingContext2D;
  const { clearRect, fillText } = prototype;
  prototype.clearRect = function (...area) {
    globalThis.drawn = [];
    clearRect.apply(this, area);
  };
  prototype.fillText = function (text, x, y) {
    const { actualBoundingBoxLeft: left, actualBoundingBoxRight: right } = this.measureText(text);
    globalThis.drawn.push({ text, fits: x >= left && x + right <= this.canvas.width });
    fillText.call(this, text, x, y);
  };
}

describe("fit", () => {
  let node;
  before(async () => {
    node = await Node.start();
    await node.post(
      "sql",
      `CREATE STREAM log (ts TIMESTAMP, server TEXT, status BIGINT, ms BIGINT) WITH (time = 'ts');
       CREATE VIEW servers AS
       SELECT server, status, count(*) AS hits, max(ms) AS worst_ms, topk(ms, 3) AS usual
       FROM log GROUP BY ALL`,
    );
    const event = (_, place) => ({
      ts: Date.parse("2020-01-01T08:00:00Z") + place * HOUR_MS,
      server: `web-${place % 4}`,
      status: [200, 304, 404, 500, 503][place % 5],
      ms: 4_000 + place,
    });
    await node.ingest("log", Array.from({ length: 200 }, event));
  });
  after(() => node?.stop());

  test("a table of two keys gets room for its columns, or says that it scrolls", () =>
    node.visit(
      "?view=servers&measure=worst_ms",
      async (page) => {
        const panel = card(page, "Server by status");
        const hint = panel.getByText("Scroll the table");
        await panel.getByRole("columnheader", { name: "503" }).waitFor();
        await settled(page);
        assert(await panel.locator(".shaded").evaluate((it) => it.scrollWidth <= it.clientWidth));
        assert.equal(await hint.isVisible(), false);
        await page.setViewportSize(PHONE.viewport);
        await hint.waitFor();
      },
      DESKTOP,
    ));

  for (const [name, screen] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
    test(`on a ${name}, no label of the time axis is clipped`, () =>
      node.visit(
        "?view=servers",
        async (page) => {
          await page.addInitScript(watchCanvas);
          for (const to of ["01-08T00:48", "01-07T00:48", "01-04T00:48", "01-02T00:48"]) {
            await page.goto(`${node.url}/?view=servers&from=2020-01-01&to=2020-${to}&step=1h`);
            await eventually(async () => {
              const drawn = await page.evaluate(() => globalThis.drawn);
              assert(drawn.some(({ text }) => text.includes("Jan")));
              assert.deepEqual(
                drawn.filter(({ fits }) => !fits),
                [],
              );
            });
          }
        },
        { ...screen, ...LOS_ANGELES },
      ));
  }
});
