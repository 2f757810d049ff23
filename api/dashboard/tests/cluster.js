// Three nodes on the servers that `ops/services` starts. The binary needs the feature `cluster`.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { card, closeBrowser, eventually, Node, shows } from "./support.js";

after(closeBrowser);

function service(name) {
  const address = process.env[`COUGAR_TEST_${name}`];
  assert(address, 'run `ops/services start`, and then `eval "$(ops/services env)"`');
  return address;
}

/** A node must know its port before it starts, to tell the others. */
async function freeAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

async function startNode(context, cluster) {
  assert(process.env.COUGAR_BINARY, "set COUGAR_BINARY to the path of the cougar binary");
  const [address, folder] = [await freeAddress(), mkdtempSync(join(tmpdir(), "cougar-cluster-"))];
  const args = [
    "serve",
    "--partitions=6",
    "--log-level=error",
    `--listen=${address}`,
    `--advertise=http://${address}`,
    `--data=${folder}`,
    `--kafka=${service("KAFKA")}`,
    `--zookeeper=${service("ZOOKEEPER")}/${cluster}`,
    `--store=hbase://${service("HBASE")}/${cluster}`,
  ];
  const stdio = ["ignore", "ignore", "inherit"];
  const child = spawn(process.env.COUGAR_BINARY, args, { env: {}, stdio });
  const node = Object.assign(new Node(), { child, folder, url: `http://${address}` });
  context.after(() => node.stop());
  await eventually(async () => assert((await fetch(`${node.url}/readyz`)).ok));
  return node;
}

/** Returns once the nodes have shared out the partitions. */
async function startCluster(context) {
  const [name, nodes] = [`test_${randomBytes(8).toString("hex")}`, []];
  while (nodes.length < 3) nodes.push(await startNode(context, name));
  await eventually(async () => {
    const report = await nodes[0].get("cluster");
    const shares = report.nodes.map(({ partitions }) => partitions.length);
    assert.deepEqual(shares, [2, 2, 2]);
    assert(report.partitions.every(({ state }) => state === "serving"));
  });
  return nodes;
}

test("the metro's fare is changed from one node's form, and holds on three", async (context) => {
  const nodes = await startCluster(context);
  await nodes[0].post("sql", readFileSync(new URL("../../../examples/metro.sql", import.meta.url)));
  const send = (node, ...exits) =>
    node.ingest("taps", [
      "Time,Station,Gate,Card,Direction,Result,Fare,Origin",
      ...exits.map(([time, fare]) => `2026-03-01 ${time}:00,Quay,G1,c1,out,ok,${fare},Museum`),
    ]);
  const fareOn = (page) => card(page, "Parameters of exits_at_fare").getByLabel("fare");
  // A row's fare, and then its count.
  const cells = (page) =>
    card(page, "Latest matches of exits_at_fare").locator("td:nth-last-child(-n + 2)");

  // The last exit of each body only moves the rule's clock past the others.
  await send(nodes[0], ["09:00", 400], ["09:01", 500], ["09:02", 0]);
  await nodes[1].visit("?page=rules", async (page) => {
    await shows(cells(page), "400", "1");
    await fareOn(page).fill("500");
    await fareOn(page).press("Enter");
    await page.getByText("What was applied").waitFor();
  });

  await send(nodes[2], ["09:03", 400], ["09:04", 500], ["09:05", 0]);
  for (const node of nodes) {
    await node.visit("?page=rules", async (page) => {
      // The newest is first, and counts the exit at 500 from before the change.
      await shows(cells(page), "500", "2", "400", "1");
      assert.equal(await fareOn(page).inputValue(), "500");
    });
  }
});
