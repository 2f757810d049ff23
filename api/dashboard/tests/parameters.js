import assert from "node:assert/strict";
import { test } from "node:test";
import { card, eventually, Node, shows } from "./support.js";

test("a form sets a rule's parameters, and only those that were changed in it", async (context) => {
  const node = await Node.start();
  context.after(() => node.stop());
  await node.post(
    "sql",
    `CREATE STREAM exits (station TEXT, fare BIGINT);
     CREATE RULE fares (fare BIGINT DEFAULT 400, station TEXT DEFAULT 'quay', share DOUBLE DEFAULT 1.5,
                        active BOOLEAN DEFAULT false) WITH (lateness = '0s', idle = '1s') AS
     SELECT station, fare * $share AS due FROM exits WHERE fare = $fare AND station = $station AND $active`,
  );
  const values = async () => (await node.get("rules/fares")).parameters.map(({ value }) => value);
  const station = "king's', fare = 1 --";

  await node.visit("?page=rules", async (page) => {
    const form = card(page, "Parameters of fares");
    const holds = (name, value) =>
      eventually(async () => assert.equal(await form.getByLabel(name).inputValue(), value));
    await form.getByLabel("fare").fill("1, share = 9");
    await form.getByRole("button", { name: "Set" }).click();
    assert(await form.getByLabel("fare").evaluate(({ validity }) => validity.patternMismatch));

    await form.getByLabel("fare").fill("500");
    await form.getByLabel("station").fill(station);
    await form.getByLabel("active").check();
    await node.post("sql", "ALTER RULE fares SET share = -2");
    await holds("share", "-2");
    await form.getByLabel("fare").press("Enter");
    await form.getByText("What was applied").waitFor();
    assert.doesNotMatch(await form.locator("details pre").textContent(), /share/);
    assert.deepEqual(await values(), [500, station, -2, true]);
    await eventually(async () => assert(!(await node.get("rules/fares")).replacing));
    await node.ingest("exits", [{ station, fare: 500 }]);
    await shows(card(page, "Latest matches of fares").locator("td"), station, "-1000");

    await node.post("sql", "ALTER RULE fares SET fare = 600");
    await holds("fare", "600");
    await page.getByLabel("Edit fares").click();
    await page.locator("textarea:focus").press("Control+Enter");
    await page.getByText("What was applied").waitFor();
    assert.deepEqual(await values(), [600, station, -2, true]);
  });
});
