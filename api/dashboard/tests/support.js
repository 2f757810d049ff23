// A real node and a real browser.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

/** Long enough for a busy machine. Only a failing test waits this long. */
const PATIENCE_MS = 60_000;

export const [HOUR_MS, DAY_MS] = [3_600_000, 86_400_000];
export const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };

let launching;
const children = [];
process.on("exit", () => children.forEach((child) => child.kill("SIGKILL")));

function browser() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  assert(executablePath, "these tests need chromium on PATH; on Debian, apt-get install chromium");
  const args = ["--disable-gpu", "--disable-quic", "--disable-component-update"];
  return (launching ??= chromium.launch({ executablePath, args }));
}

export async function closeBrowser() {
  await (await launching)?.close();
}

export class Node {
  /** Runs `cougar ARGS` on a free port and a new folder. `tokens` maps roles to tokens. */
  static async start({ args = ["serve"], tokens } = {}) {
    assert(process.env.COUGAR_BINARY, "set COUGAR_BINARY to the path of the cougar binary");
    const folder = mkdtempSync(join(tmpdir(), "cougar-dashboard-"));
    const flags = [
      "--listen",
      "127.0.0.1:0",
      "--data",
      join(folder, "data"),
      "--log-format",
      "json",
    ];
    if (tokens) {
      writeFileSync(
        join(folder, "tokens"),
        Object.entries(tokens)
          .map((pair) => pair.join(" "))
          .join("\n"),
      );
      flags.push("--token-file", join(folder, "tokens"));
    }
    const child = spawn(process.env.COUGAR_BINARY, [...args, ...flags], { env: {} });
    await once(child, "spawn");
    children.push(child);
    const node = Object.assign(new Node(), { child, folder, token: tokens?.admin, output: "" });
    child.stdout.on("data", (text) => (node.output += text));
    for await (const line of createInterface(child.stderr)) {
      node.output += `${line}\n`;
      node.url = line.includes('"ready"') && JSON.parse(line).url.replace(/\/$/, "");
      if (node.url) break;
    }
    child.stderr.resume();
    assert(node.url, `the node ended:\n${node.output}`);
    return node;
  }

  /** Returns once the demo's history is in. */
  static async startDemo() {
    const node = await Node.start({ args: ["demo"] });
    await eventually(() => assert.match(node.output, /The dashboard is at/));
    return node;
  }

  async post(path, body, headers = {}) {
    if (this.token) headers.Authorization = `Bearer ${this.token}`;
    const reply = await fetch(`${this.url}/v1/${path}`, { method: "POST", body, headers });
    assert.equal(reply.status, 200, await reply.text());
  }

  async get(path) {
    const headers = this.token ? { Authorization: `Bearer ${this.token}` } : {};
    return (await fetch(`${this.url}/v1/${path}`, { headers })).json();
  }

  /** Each event is an object, or a line as it stands. */
  ingest(stream, events) {
    const lines = events.map((event) =>
      typeof event === "string" ? event : JSON.stringify(event),
    );
    return this.post(`ingest/${stream}`, lines.join("\n"));
  }

  async stop() {
    if (this.child.kill("SIGKILL")) await once(this.child, "exit");
    rmSync(this.folder, { recursive: true, force: true });
  }

  /**
   * Opens the dashboard at `search`, or another address, for the length of `use`, in a browser of its own with these
   * `options`. An exception in the page, or a breach of its security policy, is a failure.
   */
  async visit(search, use, options = {}) {
    const context = await (await browser()).newContext({ timezoneId: "UTC", ...options });
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on(
      "console",
      (line) => line.text().includes("Content Security") && faults.push(line.text()),
    );
    try {
      await page.goto(new URL(search, `${this.url}/`).href);
      await use(page);
    } finally {
      await context.close();
      assert.deepEqual(faults, []);
    }
  }
}

/** Repeats `check` until it passes. */
export async function eventually(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(100);
    }
  }
}

/** Waits until the elements of `locator` have these texts. */
export function shows(locator, ...texts) {
  return eventually(async () => assert.deepEqual(await locator.allTextContents(), texts));
}

export function card(page, title) {
  return page.locator(".card", { has: page.getByRole("heading", { name: title, exact: true }) });
}

export function tile(page, name) {
  return page.locator(".tile", { has: page.getByText(name, { exact: true }) });
}

/** Waits until the tile's total reads `text`. */
export function totals(page, name, text) {
  return shows(tile(page, name).locator("strong"), text);
}

/** Waits until the page has been drawn for its present address. */
export function settled(page) {
  return page.locator("main:not([aria-busy])").waitFor();
}

/** Waits until all of the element is within the window. */
export function isInSight(locator) {
  return eventually(async () => {
    const { x, y, width, height } = await locator.boundingBox();
    const size = locator.page().viewportSize();
    assert(x >= 0 && x + width <= size.width, `it spans ${x} to ${x + width} across`);
    assert(y >= 0 && y + height <= size.height, `it spans ${y} to ${y + height} down`);
  });
}

export async function enterToken(page, token) {
  await page.getByLabel("Token", { exact: true }).fill(token);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}

export function hoursAgo(hours) {
  return new Date(Date.now() - hours * 3_600_000).toISOString();
}

/** A panel's CSV file, with plain line ends. Its dialog stays open. */
export async function downloadCsv(page, title) {
  await page.getByLabel(`Export ${title}`, { exact: true }).click();
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByText("Download CSV").click(),
  ]);
  return readFileSync(await download.path(), "utf8").replaceAll("\r\n", "\n");
}
