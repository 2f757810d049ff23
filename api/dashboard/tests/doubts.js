import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Node } from "./support.js";

test("under cougar watch, a view's page says what infer doubted", async (context) => {
  const folder = mkdtempSync(join(tmpdir(), "cougar-log-"));
  context.after(() => rmSync(folder, { recursive: true }));
  const lines = Array.from({ length: 30 }, (_, n) => `{"level": "${n % 3 ? "info" : "warn"}"}\n`);
  writeFileSync(join(folder, "timeless.log"), lines.join(""));
  const node = await Node.start({ args: ["watch", join(folder, "timeless.log")] });
  context.after(() => node.stop());

  await node.visit("", async (page) => {
    await page.locator(".quality summary", { hasText: "doubt" }).click();
    await page
      .locator(".quality li", { hasText: /\btime\b/ })
      .first()
      .waitFor();
  });
});
