// One process runs every test, so that they share a browser.

import { after } from "node:test";
import { closeBrowser } from "./support.js";

import "./explore.js";
import "./odd-data.js";
import "./periods.js";
import "./downsampled.js";
import "./numbers.js";
import "./fit.js";
import "./events.js";
import "./notices.js";
import "./controls.js";
import "./sql-page.js";
import "./console.js";
import "./editor.js";
import "./rules.js";
import "./access.js";
import "./commands.js";
import "./customer.js";
import "./alerts.js";
import "./parameters.js";
import "./doubts.js";

after(closeBrowser);
