import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { card, eventually, Node, shows, tile } from "./support.js";

test("cougar watch waits for a log's first lines, and fills the dashboard from those of 2015", async (context) => {
  const folder = mkdtempSync(join(tmpdir(), "cougar-log-"));
  context.after(() => rmSync(folder, { recursive: true }));
  const lines = Array.from(
    { length: 60 },
    (_, n) =>
      `192.0.2.${n % 7} - - [${17 + (n % 3)}/May/2015:${10 + (n % 10)}:05:00 +0000] ` +
      `"GET ${n % 4 ? "/" : "/about"} HTTP/1.1" 200 1024 "-" "Mozilla/5.0 Firefox/38.0"\n`,
  );
  writeFileSync(join(folder, "access.log"), "");
  const node = await Node.start({ args: ["watch", join(folder, "access.log")] });
  context.after(() => node.stop());

  await node.visit("", async (page) => {
    await page.getByText("it is waiting for the log's first lines").waitFor();
    writeFileSync(join(folder, "access.log"), lines.join(""));
    await shows(page.locator(".tile strong"), "60", "7", "60 KiB", "0");
    await shows(card(page, "Top pages").locator("li"), "/45", "/about15");
    assert(await page.locator(".chart canvas").isVisible());
  });
});

test("cougar demo opens on a week of traffic, with age by gender", async (context) => {
  const node = await Node.startDemo();
  context.after(() => node.stop());
  await node.visit("", async (page) => {
    await tile(page, "Visitors").getByText("vs previous 7d").waitFor();
    await shows(card(page, "Age band by gender").locator(".legend li"), "female", "male");
    await eventually(async () => assert.equal(await page.locator(".panel .body").count(), 8));
    assert.deepEqual(await page.locator(".placeholder, .notice").allTextContents(), []);
    await page.getByRole("link", { name: "servers", exact: true }).click();
    await card(page, "Server by status").getByRole("columnheader", { name: "500" }).waitFor();
    await page.getByRole("link", { name: "Rules" }).click();
    await card(page, "Latest matches of slow_responses").locator("tbody tr").nth(49).waitFor();
  });
});
