// One process runs every test, so that they share a browser.

import { after } from "node:test";
import { closeBrowser } from "./support.js";

import "./explore.js";
import "./odd-data.js";
import "./console.js";
import "./rules.js";
import "./access.js";
import "./commands.js";

after(closeBrowser);
