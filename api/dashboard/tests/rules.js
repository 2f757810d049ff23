import { test } from "node:test";
import { card, enterToken, Node, shows } from "./support.js";

test("the rules page shows a rule's past matches, and new ones as they happen", async (context) => {
  const node = await Node.start({ tokens: { admin: "admin-0123456789abcdef" } });
  context.after(() => node.stop());
  await node.post(
    "sql",
    `CREATE STREAM pay (ts TIMESTAMP, who TEXT, cents BIGINT) WITH (format = 'json', time = 'ts')`,
  );
  const pay = (who, cents) =>
    node.ingest("pay", [`{"ts": ${Date.now()}, "who": "${who}", "cents": ${cents}}`]);

  await node.visit("?page=rules", async (page) => {
    await enterToken(page, node.token);
    await page.getByText("No rules yet").waitFor();
    await node.post(
      "sql",
      `
      CREATE RULE large WITH (lateness = '0s', idle = '1s') AS SELECT ts, who, cents FROM pay WHERE cents > 100;
      CREATE RULE small WITH (lateness = '0s', idle = '1s') AS SELECT ts, who FROM pay WHERE cents < 10`,
    );
    const matches = (rule) =>
      card(page, `Latest matches of ${rule}`).locator("td:not(:first-child)");
    await card(page, "Latest matches of large").getByText("None yet").waitFor();

    await pay("ann", 500);
    await pay("bob", 5);
    await shows(matches("large"), "ann", "500");
    await pay("<script>", 9007199254740993n);
    await shows(matches("large"), "<script>", "9007199254740993", "ann", "500");
    await shows(page.getByRole("row", { name: "large" }).locator("td").nth(5), "2");

    // The same rule, made again, has none of the old one's rows.
    await node.post(
      "sql",
      `DROP RULE large;
      CREATE RULE large WITH (lateness = '0s', idle = '1s') AS SELECT ts, who, cents FROM pay WHERE cents > 100`,
    );
    await card(page, "Latest matches of large").getByText("None yet").waitFor();

    await page.getByRole("link", { name: "small" }).click();
    await shows(matches("small"), "bob");
    await page.getByLabel("Edit small").click();
    await page.locator(".backdrop").getByText("CREATE OR REPLACE RULE small").waitFor();
    await shows(card(page, "Streams").locator("td a"), "pay");
  });
});
