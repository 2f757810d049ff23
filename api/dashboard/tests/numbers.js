// Panels show every value or say what they leave out, and write numbers as they are.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, downloadCsv, Node, shows, tile, totals } from "./support.js";

const SQL = `
  CREATE STREAM log (ts TIMESTAMP, hour BIGINT, status BIGINT, id BIGINT) WITH (time = 'ts');
  CREATE VIEW hours AS SELECT hour, status, id, count(*) AS hits FROM log GROUP BY ALL;

  CREATE STREAM sales (ts TIMESTAMP, shop TEXT, price DOUBLE, items BIGINT) WITH (time = 'ts');
  CREATE VIEW shops AS
  SELECT shop, count(*) AS orders, sum(price) AS revenue, max(items) AS largest, sum(items) AS items,
         topk(shop, 3, price) AS best, histogram(price, 100) AS prices
  FROM sales GROUP BY shop;
  CREATE RULE dear WITH (lateness = '0s', idle = '1s') AS SELECT price FROM sales WHERE price > 1e7;

  CREATE STREAM clicks (ts TIMESTAMP, url TEXT, kind TEXT) WITH (time = 'ts');
  CREATE VIEW urls AS SELECT url, kind, count(*) AS hits FROM clicks GROUP BY ALL;

  CREATE STREAM posts (ts TIMESTAMP, tags TEXT, author TEXT) WITH (time = 'ts');
  CREATE VIEW tagged AS SELECT unnest(tags) AS tag, author, count(*) AS posts FROM posts GROUP BY ALL`;

const ts = "2020-03-01T12:00:00Z";
const URLS = [
  ...["boots", "boots", "hats"].map((word) => `https://shop.example/search?q=${word}/x`),
  "https://shop.example/search",
  "https://shop.example",
  "https://blog.example/search",
  "/local?a=1",
];

describe("numbers", () => {
  let node;
  before(async () => {
    node = await Node.start();
    await node.post("sql", SQL);
    const statuses = [200, 200, 301, 301, 304, 304, 404, 404];
    await Promise.all([
      node.ingest("log", [
        ...Array.from({ length: 96 }, (_, id) => ({
          ts,
          hour: id % 24,
          status: statuses[id % 8],
          id,
        })),
        { ts, hour: 23, status: 500, id: 0 },
      ]),
      node.ingest("sales", [
        { ts, shop: "=quay", price: 95_896.68, items: 1_000 },
        { ts, shop: "=quay", price: 0.04, items: 1 },
        { ts, shop: "mall", price: 0, items: -1 },
        { ts: "2020-03-02T12:00:00Z", shop: "mall", price: 12_345_678.91, items: 1 },
      ]),
      node.ingest(
        "posts",
        ["ann", "ann", "bob"].map((author) => ({ ts, author, tags: ["x", "y"] })),
      ),
      node.ingest("clicks", [
        ...URLS.map((url) => ({ ts, url, kind: "a" })),
        { ts, url: "/", kind: "b" },
      ]),
    ]);
  });
  after(() => node?.stop());

  const FIRST_DAY = "?view=shops&from=2020-03-01&to=2020-03-02";

  test("two keys together show every value, or say how many they leave out", () =>
    node.visit("?view=hours&across=hour&within=status", async (page) => {
      const panel = card(page, "Hour by status");
      await shows(panel.locator("thead th"), "200", "301", "304", "404", "500");
      assert.equal(await panel.locator("tbody th").count(), 24);
      await shows(panel.locator(".omitted"));
      await page.getByLabel("Key across").selectOption("id");
      await shows(page.locator(".omitted"), "The top 50 of 96 values of id.");
      await page.getByLabel("Key across").selectOption("hour");
      await panel.getByRole("link", { name: "23, 500: 1" }).click();
      await totals(page, "Hits", "1");
    }));

  test("a count has shares even in one step; a maximum, or a sum with negative parts, has none", () =>
    node.visit(FIRST_DAY, async (page) => {
      const rows = card(page, "Shop").locator("li");
      await shows(rows, "=quay267%", "mall133%");
      await tile(page, "Items").click();
      await shows(rows, "=quay1,001", "mall-1");
      // By day the maxima are 1,000 and 1, whose sum is within 1% of the whole's.
      await page.goto(`${node.url}/?view=shops&measure=largest&step=1d`);
      await shows(rows, "=quay1,000", "mall1");
    }));

  test("there are no shares of a total that counts an event once for each of its tags", () =>
    node.visit("?view=tagged", async (page) => {
      await shows(card(page, "Tag").locator("li"), "x3", "y3");
      await shows(card(page, "Author").locator("li"), "ann4", "bob2");
      await card(page, "Tag").getByText("x", { exact: true }).click();
      await shows(card(page, "Author").locator("li"), "ann267%", "bob133%");
    }));

  test("money keeps its cents, without the noise of binary fractions", () =>
    node.visit(FIRST_DAY, async (page) => {
      await totals(page, "Revenue", "95,896.72");
      assert.notEqual(95_896.68 + 0.04, 95_896.72);
      assert.equal(
        await tile(page, "Revenue").locator("strong").getAttribute("title"),
        "95,896.72",
      );
      await shows(card(page, "Best").locator(".value").first(), "95,896.72");
      await page.getByRole("link", { name: "Rules" }).click();
      await shows(card(page, "Latest matches of dear").locator("td"), "12345678.91");
    }));

  test("a list's CSV has a row for each entry, under the page's range and filters", () =>
    node.visit(`${FIRST_DAY}&where=shop <> 'mall' -- not that one`, async (page) => {
      assert.match(
        await downloadCsv(page, "Best"),
        /^value,count,error\n"'=quay",95896\.7\d+,0\n$/,
      );
      await page.keyboard.press("Escape");
      assert.equal(await downloadCsv(page, "Prices"), `le,count\n100,1\n"'+Inf",2\n`);
    }));

  test("URLs open by host, path and query string, and each row leads to its own number", () =>
    node.visit("?view=urls", async (page) => {
      const labels = card(page, "URL").locator(".label");
      const open = async (label, hits) => {
        await labels.getByText(label, { exact: true }).click();
        await totals(page, "Hits", hits);
      };
      await shows(labels, "https://shop.example", "/", "/local", "https://blog.example");
      await open("https://shop.example", "5");
      await shows(labels, "/search", "https://shop.example");
      await open("/search", "4");
      await shows(labels, "/search?q=boots/x", "/search", "/search?q=hats/x");
      await open("/search?q=boots/x", "2");
      await card(page, "URL").getByRole("link", { name: "All", exact: true }).click();
      await open("/local", "1");
      await shows(labels, "/local?a=1");
    }));

  test("a link says whether paths are shown by section", async () => {
    let link;
    // Under this filter, the one value that is left does not look like a path with levels.
    const isBySection = (page) => card(page, "URL").getByText("Whole paths").waitFor();
    await node.visit("?view=urls", async (page) => {
      await isBySection(page);
      await card(page, "Kind").getByText("b", { exact: true }).click();
      await shows(card(page, "URL").locator(".label"), "/");
      await isBySection(page);
      link = page.url();
    });
    await node.visit(link, isBySection);
  });
});
