// A panel's data outside the page: as a CSV file, or through curl.

import { queryPath, request, token } from "../api.js";
import { h } from "../dom.js";
import { command, icon, notice, openDialog, shellWord } from "../widgets.js";

/** A file has room for more rows than a panel. */
const CSV_ROWS = 10_000;

/**
 * @param {string} title
 * @param {string} view
 * @param {Query} query
 */
export function exportButton(title, view, query) {
  const onclick = () => {
    const csvQuery = { ...query, limit: query.limit ? CSV_ROWS : null, format: "csv" };
    const save = () =>
      download(`${view} ${title}.csv`, queryPath(view, csvQuery)).catch((error) =>
        dialog.append(notice("error", error.message)),
      );
    const dialog = openDialog(
      title,
      h("p", {}, "The query behind this panel:"),
      command(curl(view, query)),
      h("button", { class: "primary", onclick: save }, icon("download"), "Download CSV"),
    );
  };
  const attributes = {
    class: "quiet",
    title: "CSV and curl",
    "aria-label": `Export ${title}`,
    onclick,
  };
  return h("button", attributes, icon("download"));
}

/**
 * @param {string} view
 * @param {Query} query
 */
function curl(view, query) {
  const url = new URL(queryPath(view, query), location.href);
  const parameters = [...url.searchParams].map(([name, value]) => {
    if (/^[\w:,./-]*$/.test(value)) return `-d ${name}=${value}`;
    // A terminal would act on a control character as it is pasted.
    if (/\p{C}/u.test(value)) return `-d ${shellWord(`${name}=${encodeURIComponent(value)}`)}`;
    return `--data-urlencode ${shellWord(`${name}=${value}`)}`;
  });
  const header = token() ? ['-H "Authorization: Bearer $TOKEN"'] : [];
  return [`curl -G ${shellWord(url.origin + url.pathname)}`, ...header, ...parameters].join(
    " \\\n  ",
  );
}

/**
 * A plain link could not carry the token.
 * @param {string} name
 * @param {string} path
 */
async function download(name, path) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  h("a", { href, download: name.toLowerCase().replaceAll(" ", "-") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
