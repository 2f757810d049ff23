// Takes the picture of the demo that the README shows.

import { closeBrowser, Node } from "./support.js";

const node = await Node.startDemo();
try {
  await node.visit(
    "",
    async (page) => {
      await page.locator("main:not([aria-busy]) .panel .body").last().waitFor();
      await page.screenshot({ path: "../../docs/dashboard.png", animations: "disabled" });
    },
    { viewport: { width: 1_360, height: 892 }, deviceScaleFactor: 1.5 },
  );
} finally {
  await node.stop();
  await closeBrowser();
}
