// A customer's page: a signed token, in a frame on another site.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { card, enterToken, hoursAgo, Node, settled, shows, totals } from "./support.js";

const SECRET = "a secret of at least thirty-two bytes";
const SQL = `
  CREATE STREAM log (ts TIMESTAMP, domain TEXT, page TEXT) WITH (time = 'ts');
  CREATE VIEW traffic AS SELECT domain, count(*) AS hits, topk(page, 3) AS pages FROM log GROUP BY 1;
  CREATE STREAM sales (ts TIMESTAMP, domain TEXT, item TEXT) WITH (time = 'ts');
  CREATE VIEW orders AS SELECT domain, item, count(*) AS orders FROM sales GROUP BY ALL;
  CREATE VIEW internal AS SELECT count(*) AS hits FROM log`;

describe("a customer's page", () => {
  let node, site, siteUrl, folder, quay, mall;
  before(async () => {
    folder = mkdtempSync(join(tmpdir(), "cougar-key-"));
    const key = join(folder, "key");
    writeFileSync(key, SECRET, { mode: 0o600 });
    site = createServer((_, reply) => {
      const frame = (token) =>
        `<iframe width="600" height="700" src="${node.url}/?theme=dark#token=${token}"></iframe>`;
      reply.writeHead(200, { "Content-Type": "text/html" }).end(frame(quay) + frame(mall));
    }).listen(0, "127.0.0.1");
    await once(site, "listening");
    siteUrl = `http://localhost:${site.address().port}`;
    node = await Node.start({
      args: ["serve", "--jwt-key", key, "--cors-origin", siteUrl],
      tokens: { admin: "admin-0123456789abcdef" },
    });
    [quay, mall] = ["quay.example", "mall.example"].map((domain) => {
      const claims = ["--view", "traffic", "--view", "orders", "--where", `domain=${domain}`];
      const args = ["token", "--jwt-key", key, ...claims, "--expires", "1h"];
      return execFileSync(process.env.COUGAR_BINARY, args, { encoding: "utf8" }).trim();
    });
    await node.post("sql", SQL);
    const visit = (domain, page) => ({ ts: hoursAgo(2), domain, page });
    await node.ingest("log", [
      ...["home", "home", "boats"].map((page) => visit("quay.example", page)),
      visit("mall.example", "shoes"),
      "nonsense",
    ]);
  });
  after(async () => {
    await node?.stop();
    site?.close();
    rmSync(folder, { recursive: true });
  });

  test("has the customer's own numbers, nothing of the node, and no token in a link", () =>
    node.visit(
      `?page=console#token=${quay}`,
      async (page) => {
        const refused = [];
        page.on("response", (reply) => reply.status() >= 400 && refused.push(reply.url()));
        await totals(page, "Hits", "3");
        await page.reload();
        await shows(card(page, "Domain").locator("li"), "quay.example3100%");
        await settled(page);
        await shows(page.locator(".panel h2"), "Domain", "Pages");
        await shows(page.locator(".topbar a:visible"), "orders", "traffic");
        assert.doesNotMatch(await page.locator("body").innerText(), /mall|shoes|internal|rejected/);
        assert.equal(await page.getByTitle(/Show events|Change the token/).count(), 0);

        const [download] = await Promise.all([
          page.waitForEvent("download"),
          page.getByLabel("Export Pages").click(),
        ]);
        const csv = readFileSync(await download.path(), "utf8");
        assert.equal(csv, "value,count,error\nhome,2,0\nboats,1,0\n");

        await page.getByRole("link", { name: "orders" }).click();
        await shows(card(page, "Waiting for events").locator("p"), "This page fills as they come.");
        const stored = await page.evaluate(() => JSON.stringify([localStorage, sessionStorage]));
        assert(!(page.url() + stored + (await page.content())).includes(quay));
        assert.deepEqual(refused, []);
      },
      { timezoneId: "America/Chicago" },
    ));

  test("two frames of one page each keep their own token, and take its theme", () =>
    node.visit(siteUrl, async (page) => {
      const [first, second] = [0, 1].map((place) =>
        page.locator("iframe").nth(place).contentFrame(),
      );
      await totals(first, "Hits", "3");
      await totals(second, "Hits", "1");
      await first.getByRole("link", { name: "All", exact: true }).click();
      await shows(first.locator(".segments [aria-current]"), "All");
      await totals(first, "Hits", "3");
      const ground = (body) => getComputedStyle(body).backgroundColor;
      assert.equal(await first.locator("body").evaluate(ground), "rgb(19, 19, 22)");
    }));

  test("an expired link says so and asks for nothing, and leaves the tab's own token alone", () =>
    node.visit("?view=traffic", async (page) => {
      const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");
      const claims = { exp: Math.floor(Date.now() / 1e3) - 3_600, views: ["traffic"] };
      const signed = `${encode({ alg: "HS256", typ: "JWT" })}.${encode(claims)}`;
      const expired = `${signed}.${createHmac("sha256", SECRET).update(signed).digest("base64url")}`;
      await enterToken(page, node.token);
      await totals(page, "Hits", "4");

      const own = page.url();
      const follow = (token) =>
        Promise.all([
          page.waitForEvent("load"),
          page.evaluate((href) => location.assign(href), `${own}#token=${token}`),
        ]);
      await follow(mall);
      await totals(page, "Hits", "1");
      await follow(expired);
      await page.getByText("This link has expired").waitFor();
      assert.equal(await page.locator("dialog, .tile, .topbar a:visible").count(), 0);
      await Promise.all([page.waitForEvent("load"), page.evaluate(() => history.go(-2))]);
      await totals(page, "Hits", "4");
    }));
});
