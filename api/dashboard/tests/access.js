import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, downloadCsv, enterToken, Node, settled, shows, totals } from "./support.js";

const TOKENS = Object.fromEntries(
  ["read", "events", "ingest", "admin"].map((role) => [role, `${role}-0123456789abcdef`]),
);

describe("a node with tokens", () => {
  let node;
  before(async () => {
    node = await Node.start({ tokens: TOKENS });
    await node.post(
      "sql",
      `CREATE STREAM pings (n BIGINT) WITH (format = 'json');
      CREATE VIEW counts AS SELECT count(*) AS pings FROM pings`,
    );
    await node.ingest("pings", [{ n: 1 }, "nonsense"]);
  });
  after(() => node?.stop());

  const changeToken = async (page, token) => {
    await page.getByTitle("Change the token").click();
    await enterToken(page, token);
  };

  test("asks for one, and for a stronger one where it must", () =>
    node.visit("", async (page) => {
      await shows(page.locator(".liveness"), "Locked");
      await enterToken(page, "mistyped");
      await page.locator("dialog").getByRole("alert").waitFor();
      await enterToken(page, TOKENS.read);
      await totals(page, "Pings", "1");
      await shows(page.locator(".role"), "read");
      assert.equal(await downloadCsv(page, "Totals"), "pings\n1\n");
      assert.match(await page.locator("dialog pre").textContent(), /Bearer \$TOKEN/);
      assert(!(page.url() + (await page.content())).includes(TOKENS.read));

      await page.goto(`${node.url}/?page=console`);
      await card(page, "Rejected lines of pings").getByText("Use another token").click();
      await enterToken(page, TOKENS.admin);
      await shows(card(page, "Rejected lines of pings").locator("pre"), "nonsense");
      await shows(page.locator(".role"), "admin");
    }));

  test("keeps no notice or name from the token before", () =>
    node.visit("?page=console", async (page) => {
      await enterToken(page, TOKENS.read);
      await page.getByLabel("SQL", { exact: true }).fill("DROP VIEW nothing");
      await page.keyboard.press("Control+Enter");
      await page.locator("#sql-outcome").getByText("Use another token").waitFor();
      await changeToken(page, TOKENS.admin);
      await shows(page.getByLabel("Views").locator("a"), "counts");
      await shows(page.locator("#sql-outcome"), "");
      assert.equal(await page.getByLabel("SQL", { exact: true }).inputValue(), "DROP VIEW nothing");

      await changeToken(page, TOKENS.ingest);
      await shows(page.locator(".liveness"), "Locked");
      await shows(page.locator(".role"), "ingest");
      assert.doesNotMatch(await page.locator("body").textContent(), /counts|pings/);
    }));

  test("offers events only to a role that may read them", () =>
    node.visit(`#token=${TOKENS.read}`, async (page) => {
      await totals(page, "Pings", "1");
      await settled(page);
      assert.equal(await page.getByTitle("Show events").count(), 0);
      await changeToken(page, TOKENS.events);
      await page.getByLabel("Show events of counts").click();
      await shows(page.locator("dialog td.number"), "1");
    }));
});
