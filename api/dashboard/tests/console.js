import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, hoursAgo, Node, shows, tile } from "./support.js";

const SQL = `CREATE STREAM sales (ts TIMESTAMP, cents BIGINT) WITH (format = 'json', time = 'ts');
CREATE VIEW takings AS SELECT sum(cents) AS cents FROM sales`;

describe("the console", () => {
  let node;
  before(async () => (node = await Node.start()));
  after(() => node?.stop());

  const cells = (page, title) => card(page, title).locator("td");

  test("leads from an empty node to a chart, past a mistake in the SQL", () =>
    node.visit("", async (page) => {
      await page.getByText("This node is empty").waitFor();
      await page.getByText(`cougar tail --url ${node.url}`).waitFor();
      await page.getByText("Open the console").click();
      const editor = page.getByLabel("SQL", { exact: true });
      await editor.fill(SQL.replace("sum(cents)", "sum(cens)"));
      await editor.press("Control+Enter");
      await page.getByRole("alert").getByText('did you mean "cents"').waitFor();
      await shows(page.locator(".editor mark"), "cens");
      assert.equal(
        await editor.evaluate((field) => field.selectionStart),
        SQL.indexOf("cents) AS"),
      );

      await editor.fill(SQL);
      await page.getByRole("button", { name: "Apply" }).click();
      await page.getByText("created view takings").waitFor();
      await page.getByLabel("Views").getByText("takings").click();
      await page.getByText("Waiting for events").waitFor();
      await node.ingest("sales", [{ ts: hoursAgo(0), cents: 450 }]);
      await shows(tile(page, "Cents").locator("strong"), "450");
    }));

  test("shows the ledger, sources with their lag, rejected lines with their file, and health", async () => {
    await node.post("sql", "CREATE STREAM till (cents BIGINT) WITH (format = 'json')");
    const body = '{"cents": 1}\n\n{"cents": "<script>"}\n';
    const size = String(body.length + 2_048);
    await node.post("ingest/till", body, {
      "Cougar-Source": "<till>",
      "Cougar-Offset": "0",
      "Cougar-Size": size,
      "Cougar-Note": '{"path": "/logs/till.json"}',
    });
    await node.visit("?page=console&stream=till", async (page) => {
      const ledger = card(page, "Streams").getByRole("row", { name: "till" }).locator("td");
      await shows(ledger, "till", "1", "1", "1", "1", "2 KiB");
      await shows(
        cells(page, "Sources of till").nth(0).locator("bdi, pre"),
        "<till>",
        "/logs/till.json",
      );
      await shows(cells(page, "Sources of till").nth(2), "2 KiB");
      await shows(card(page, "Rejected lines of till").locator("pre"), '{"cents": "<script>"}');
      await shows(cells(page, "Rejected lines of till").nth(1), "/logs/till.json");
      await shows(tile(page, "Store").locator("strong"), "Healthy");
      await shows(tile(page, "Memory").locator("small"), " of 1 GiB");
      assert.equal(await page.getByText("Partition").count(), 0);
    });
  });

  test("replaces a view from its definition", async () => {
    await node.post("sql", SQL);
    await node.visit("?page=console", async (page) => {
      const editor = page.getByLabel("SQL", { exact: true });
      await page.getByLabel("Edit takings").click();
      await editor.fill(
        (await editor.inputValue()).replace("SELECT", "SELECT count(*) AS orders,"),
      );
      await editor.press("Control+Enter");
      await page.getByText("replaced view takings").waitFor();
    });
  });

  // A cluster needs three other servers, so its part of the status is added to a lone node's.
  test("shows a cluster's nodes, partitions and faults", () =>
    node.visit("", async (page) => {
      const url = "http://a.example:7878";
      const idle = {
        owner: null,
        position: null,
        lag: null,
        checkpoint_age_seconds: null,
        problem: null,
      };
      const cluster = {
        name: "logs",
        node: url,
        problems: ["ZooKeeper is not available"],
        warnings: ["the topic has one replica"],
        nodes: [{ url, version: "1.0.0", started: hoursAgo(3), state: "serving", partitions: [0] }],
        partitions: [
          {
            ...idle,
            partition: 0,
            owner: url,
            state: "serving",
            position: 1_200,
            lag: 7,
            checkpoint_age_seconds: 2,
          },
          { ...idle, partition: 1, state: "unowned" },
        ],
      };
      const status = await (await fetch(`${node.url}/v1/status`)).json();
      await page.route("**/v1/status", (route) => route.fulfill({ json: { ...status, cluster } }));
      await page.getByRole("link", { name: "Console", exact: true }).click();
      await shows(card(page, "Cluster logs").getByRole("alert"), "ZooKeeper is not available");
      await shows(
        card(page, "Cluster logs").locator("tbody tr"),
        `${url} (this one)serving01.0.03 h ago`,
        `0${url}serving1,20072 s`,
        "1–unowned–––",
      );
    }));
});
