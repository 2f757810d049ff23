// The console's editor loses nobody's work.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, isInSight, Node, shows } from "./support.js";

describe("the editor", () => {
  let node;
  before(async () => (node = await Node.start()));
  after(() => node?.stop());

  const field = (page) => page.getByLabel("SQL", { exact: true });
  const outcome = (page) => page.locator("#sql-outcome");
  const apply = async (page, sql) => {
    if (sql) await field(page).fill(sql);
    await field(page).press("Control+Enter");
  };
  const measuresOf = async (view) =>
    (await node.get(`views/${view}`)).measures?.map((it) => it.name);
  const define = async (...views) => {
    const statements = views.map(
      (view) => `CREATE VIEW ${view} AS SELECT count(*) AS hits FROM log`,
    );
    await node.post(
      "sql",
      `CREATE STREAM log (ts TIMESTAMP, n BIGINT) WITH (time = 'ts'); ${statements.join(";")}`,
    );
  };

  test("its examples work on an empty node, and again on one that has them", () =>
    node.visit("?page=rules", async (page) => {
      await page.getByText("Try it in the console").click();
      await page.locator("textarea:focus").press("Control+Enter");
      await outcome(page).getByText("created rule server_errors").waitFor();
      for (const view of ["requests", "requests_2"]) {
        await page.getByText("Insert an example").click();
        await apply(page);
        await card(page, "Views").getByRole("link", { name: view, exact: true }).waitFor();
      }
    }));

  test("shows what would be lost, whatever the statement looks like, and asks", async () => {
    await define("kept");
    await node.ingest("log", [{ ts: "2020-01-01T00:00:00Z", n: 1 }]);
    await node.visit("?page=console", async (page) => {
      for (const [sql, loss] of [
        [
          "CREATE OR REPLACE VIEW kept WITH (retention = '1d') AS SELECT count(*) AS hits FROM log",
          /retention/,
        ],
        ["CREATE OR REPLACE VIEW kept AS SELECT sum(n) AS total FROM log", /hits/],
        ["/* note */ DROP VIEW kept", /deletes all of its history/],
      ]) {
        await apply(page, sql);
        assert.match(await page.locator("dialog[open]").getByRole("alert").textContent(), loss);
        await page.keyboard.press("Enter");
        await page.locator("[aria-disabled]").waitFor({ state: "detached" });
        assert.deepEqual((await node.get("query/kept")).rows, [{ hits: 1 }]);
      }
      await apply(page);
      await page.getByText("Apply anyway").click();
      await outcome(page).getByText("dropped view kept").waitFor();
    });
  });

  test("applied SQL leaves it, and so cannot undo another person's later change", async () => {
    await define("mine", "other");
    await node.visit("?page=console", async (page) => {
      await page.getByLabel("Edit mine").click();
      await field(page).fill(
        (await field(page).inputValue()).replace(" FROM", ", sum(n) AS a FROM"),
      );
      await page.getByRole("button", { name: "Apply" }).press("Enter");
      await outcome(page).getByText("replaced view mine").waitFor();
      await shows(page.locator(":focus"), "Apply");
      assert.equal(await field(page).inputValue(), "");

      await node.post(
        "sql",
        "CREATE OR REPLACE VIEW mine AS SELECT count(*) AS hits, sum(n) AS b FROM log",
      );
      await page.getByLabel("Edit other").click();
      await apply(page);
      await outcome(page).getByText("view other is unchanged").waitFor();
      assert.deepEqual(await measuresOf("mine"), ["hits", "b"]);
    });
  });

  test("asks before it replaces a definition that changed after Edit", async () => {
    await define("shared");
    await node.visit("?page=console", async (page) => {
      await page.getByLabel("Edit shared").click();
      await node.post(
        "sql",
        "CREATE OR REPLACE VIEW shared AS SELECT count(*) AS renamed FROM log",
      );
      await page.reload();
      await apply(page);
      await page.getByText("The view shared was changed after you began to edit it.").waitFor();
      await page.locator("dialog pre").getByText("AS renamed").waitFor();
      assert.deepEqual(await measuresOf("shared"), ["renamed"]);
    });
  });

  test("after a lost reply it looks whether the statements applied", async () => {
    await define("base");
    await node.visit("?page=console", async (page) => {
      const once = (handle) => page.route("**/v1/sql", handle, { times: 1 });
      const create = (view) => `CREATE VIEW ${view} AS SELECT count(*) AS hits FROM log`;
      await once((route) => route.fetch().then(() => route.abort()));
      await apply(page, create("arrived"));
      await outcome(page)
        .getByText("The reply was lost, but the statements were applied")
        .waitFor();
      await outcome(page).getByText("created view arrived").waitFor();
      assert.equal(await field(page).inputValue(), "");

      // A proxy gives up while the node is still at work.
      await once((route) => route.fulfill({ status: 504, body: "Gateway Timeout" }));
      await apply(page, create("delayed"));
      await outcome(page).getByText("may have been applied").waitFor();
      assert.equal(await field(page).inputValue(), create("delayed"));
      await node.post("sql", create("delayed"));
      await page.getByText("Check again").click();
      await outcome(page).getByText("created view delayed").waitFor();

      // The browser sends the request again, and the node refuses the second.
      await once((route) => route.fetch().then(() => route.continue()));
      await apply(page, "ALTER VIEW delayed RENAME TO renamed");
      await outcome(page).getByText("renamed view delayed").waitFor();
    });
  });

  test("scrolls to a mistake in a long script, with its message in sight", () =>
    node.visit("?page=console", async (page) => {
      const filler = "-- a line\n".repeat(80);
      await apply(page, `${filler}CREATE VIEW far AS SELECT count(*) FROM nowhere;\n${filler}`);
      await shows(page.locator(".editor mark"), "nowhere");
      await isInSight(page.locator(".editor mark"));
      await isInSight(page.getByRole("alert"));
    }));
});
