import assert from "node:assert/strict";
import { test } from "node:test";
import { card, downloadCsv, Node, shows, tile } from "./support.js";

test("a node with tokens asks for one, and for a stronger one where it must", async (context) => {
  const tokens = { read: "reader-0123456789abcdef", admin: "admin-0123456789abcdef" };
  const node = await Node.start({ tokens });
  context.after(() => node.stop());
  await node.post(
    "sql",
    `CREATE STREAM pings (n BIGINT) WITH (format = 'json');
    CREATE VIEW counts AS SELECT count(*) AS pings FROM pings`,
  );
  await node.ingest("pings", [{ n: 1 }, "nonsense"]);

  await node.visit("", async (page) => {
    const enter = async (token) => {
      await page.getByLabel("Token", { exact: true }).fill(token);
      await page.keyboard.press("Enter");
    };
    await enter("mistyped");
    await page.locator("dialog").getByText("not in this node's token file").waitFor();
    await enter(tokens.read);
    await shows(tile(page, "Pings").locator("strong"), "1");
    assert.equal(await downloadCsv(page, "Totals"), "pings\n1\n");
    assert.match(await page.locator("dialog pre").textContent(), /Bearer \$TOKEN/);
    assert(!(page.url() + (await page.content())).includes(tokens.read));

    await page.goto(`${node.url}/?page=console`);
    await card(page, "Rejected lines of pings").getByText("Use another token").click();
    await enter(tokens.admin);
    await shows(card(page, "Rejected lines of pings").locator("pre"), "nonsense");
  });
});
