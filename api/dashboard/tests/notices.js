// What a page says when something is missing or wrong.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, eventually, Node, shows, tile, totals } from "./support.js";

describe("notices", () => {
  let node;
  before(async () => {
    node = await Node.start();
    await node.post(
      "sql",
      `CREATE STREAM a_first (n BIGINT);
       CREATE STREAM mixed (n BIGINT, typo TEXT) WITH (on_bad_value = 'null');
       CREATE VIEW counted AS SELECT count(*) AS hits FROM mixed;
       CREATE VIEW picky AS SELECT count(*) AS hits FROM mixed WHERE n > 100;
       CREATE RULE huge AS SELECT n FROM mixed WHERE n > 100;
       CREATE VIEW ruled AS SELECT count(*) AS hits FROM huge;
       CREATE STREAM junk (n BIGINT);
       CREATE VIEW unfed AS SELECT count(*) AS hits FROM junk;
       CREATE STREAM tailed (n BIGINT);
       CREATE VIEW followed AS SELECT count(*) AS hits FROM tailed`,
    );
    await node.ingest("mixed", [{ n: 1 }, { n: 2 }, { n: "<b>" }, "nonsense"]);
    const source = { "Cougar-Source": "file", "Cougar-Offset": "0" };
    await node.post("ingest/junk", '{"n": "x"}\n', { ...source });
    await node.post("ingest/tailed", "\n", { ...source });
  });
  after(() => node?.stop());

  test("a view's page tells of its stream's rejected lines, nulled values and doubts", () =>
    node.visit("?view=counted", async (page) => {
      const summary = page.locator(".quality summary");
      const text =
        "Stream mixed: 1 line rejected, 1 value read as NULL, 1 doubt about how it is read";
      await totals(page, "Hits", "3");
      await shows(summary, text);
      await summary.click();
      await page.getByText("25% of its lines were rejected").waitFor();
      await page.getByText("column typo has been NULL").waitFor();
      await page.getByRole("link", { name: "ruled" }).click();
      await shows(page.locator("h1"), "ruled");
      await shows(summary, text);
      await page.getByText("See the stream in the console").click();
      await shows(card(page, "Rejected lines of mixed").locator("pre"), "nonsense");
    }));

  test("an empty view gives the advice that fits, and links to its own stream or rule", () =>
    node.visit("?view=ruled", async (page) => {
      const says = async (view, text) => {
        await page.goto(`${node.url}/?view=${view}`);
        await page.getByText(text).waitFor();
        assert.equal(await page.getByText("cougar tail").count(), 0);
      };
      await says("picky", "has had 3 events, and this view has none");
      await says("followed", "It has a sender already");
      await says("unfed", "Every line was rejected");
      await page.getByRole("link", { name: "The console", exact: true }).click();
      await card(page, "Rejected lines of junk").waitFor();
      await says("ruled", "counts the rows of the rule huge");
      await page.getByRole("link", { name: "huge" }).click();
      await card(page, "Latest matches of huge").waitFor();

      await page.goto(`${node.url}/?stream=later`);
      await page.getByText('No view reads "later" yet').waitFor();
    }));

  test("a node that hangs is no longer called live or healthy, until it answers again", () =>
    node.visit("?page=console", async (page) => {
      await page.clock.install();
      await page.reload();
      const liveness = page.locator(".liveness");
      const becomes = (text) =>
        eventually(async () => {
          await page.clock.fastForward(1_000);
          assert.equal(await liveness.textContent(), text);
        });
      await totals(page, "Store", "Healthy");
      await shows(liveness, "Live");
      node.child.kill("SIGSTOP");
      try {
        await becomes("Waiting");
        await becomes("Offline");
        await page.getByRole("alert").getByText("does not answer within 10 s").waitFor();
        assert.equal(await tile(page, "Store").count(), 0);
      } finally {
        node.child.kill("SIGCONT");
      }
      await shows(liveness, "Live");
      await totals(page, "Store", "Healthy");
    }));
});
