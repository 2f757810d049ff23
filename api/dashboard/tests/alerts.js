import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, Node, shows } from "./support.js";

describe("alerts", () => {
  let node;
  before(async () => (node = await Node.start()));
  after(() => node?.stop());

  test("the example works on an empty node", () =>
    node.visit("?page=alerts", async (page) => {
      await page.getByText("Try it in the console").click();
      await page.locator("textarea:focus").press("Control+Enter");
      await page.getByText("created alert too_high").waitFor();
      await page.getByRole("link", { name: "Alerts" }).click();
      await page.getByText("Nothing is firing or pending").waitFor();
      await page.getByLabel("Edit too_high").click();
      await page.locator("textarea:focus").press("Control+Enter");
      await page.getByText("alert too_high is unchanged").waitFor();
    }));

  test("shows what is firing and pending, an alert that cannot run, and the receivers", async () => {
    const over = (limit) => `SELECT host, MEASURE(error_rate) AS error_rate FROM hosts
      GROUP BY host HAVING MEASURE(error_rate) > ${limit}`;
    await node.post(
      "sql",
      `CREATE STREAM log (host TEXT, status BIGINT);
       CREATE VIEW hosts AS
       SELECT host, count(*) FILTER (WHERE status >= 500) / count(*) AS error_rate FROM log GROUP BY 1`,
    );
    const send = (...statuses) =>
      node.ingest(
        "log",
        statuses.map((status) => ({ host: "<b>web</b>", status })),
      );
    await send(500, 200);
    await node.post(
      "sql",
      `CREATE RECEIVER oncall WITH (type = 'webhook', url = '${node.url}/secret');
       CREATE ALERT at_length WITH (every = '1s', for = '1h') AS ${over(0.1)};
       CREATE ALERT at_once WITH (every = '1s') AS ${over(0.4)};
       CREATE ALERT muddled WITH (every = '1s') AS SELECT * FROM generate_series(1, 2)`,
    );
    await node.visit("?page=alerts", async (page) => {
      const cells = card(page, "Firing and pending").locator("td:not(:last-child)");
      const badge = page.getByLabel("Node").locator(".badge");
      await shows(
        cells,
        ...["at_once", "firing", "host <b>web</b>", "error_rate 50%"],
        ...["at_length", "pending", "host <b>web</b>", "error_rate 50%"],
      );
      await badge.and(page.getByTitle("1 firing")).waitFor();
      await page.getByRole("row", { name: "muddled" }).locator("pre.bad").waitFor();
      await page.getByText("1 of the alerts cannot run").waitFor();
      const receiver = card(page, "Receivers").locator("td:not(.number)");
      await shows(receiver, "oncall", "webhook", new URL(node.url).host);

      await send(200, 200);
      await shows(cells, "at_length", "pending", "host <b>web</b>", "error_rate 25%");
      await page.goto(`${node.url}/?view=hosts`);
      assert.equal(await badge.getAttribute("title"), "1 failing");
    });
  });
});
