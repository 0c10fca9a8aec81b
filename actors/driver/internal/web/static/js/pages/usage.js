import { copyable } from "../cures.js";
import { h } from "../dom.js";
import { amount, share } from "../format.js";
import { jobLink, link } from "../place.js";
import { table } from "../table.js";
import { card, choices, empty, gauge, meter, stats } from "../widgets.js";

const shownRows = 100;
const week = 7 * 86400;

export const usagePage = {
  load: (get, { by, seconds = week }) => get("usage", { by, seconds }),
  view({ rows, warnings }, { by = "user" }) {
    const sum = (field) => rows.reduce((total, row) => total + row[field], 0);
    const [cores, gpus, memory] = ["core_hours", "gpu_hours", "memory_gib_hours"].map(sum);
    const tools = [
      choices("Grouped by", "by", [[undefined, "By user"], ["pool", "By pool"], ["job", "By job"]]),
      choices("Period", "seconds", [["86400", "Day"], [undefined, "Week"], ["2592000", "30 days"], ["0", "All"]]),
    ];
    return {
      title: "Usage",
      pause: 5000,
      content: [
        h("div.row", h("h1.grow", "Usage"), tools),
        card({ id: "usage" },
          warnings.map((warning) => h("p.bad", warning)),
          rows.length === 0 ? empty("Nothing has run in this period") : [
            stats(["Core hours", amount(cores)], gpus > 0 && ["GPU hours", amount(gpus)], memory > 0 && ["GiB hours of memory", amount(memory)]),
            table([
              [{ user: "User", pool: "Pool", job: "Job" }[by], "fill", (row) => nameOf(row, by)],
              by === "job" && ["User", "name.labelled", (row) => row.user],
              ["Share of the core hours", "bar", (row) => gauge(meter({ running: row.core_hours }, cores), share(row.core_hours, cores), "4.5ch")],
              ["Core hours", "number.labelled", (row) => amount(row.core_hours)],
              gpus > 0 && ["GPU hours", "number.labelled", (row) => amount(row.gpu_hours)],
              memory > 0 && ["GiB hours", "number.labelled", (row) => amount(row.memory_gib_hours)],
            ], rows.slice(0, shownRows), (row) => JSON.stringify([row.job, row.user, row.pool])),
          ],
          rows.length > shownRows && h("div.cure", h("span.facts", `These are the largest ${shownRows}. For all:`), copyable(`muster usage --by ${by}`))),
      ],
    };
  },
};

function nameOf(row, by) {
  if (by !== "job") return h("a", { href: link("/", { [by]: row[by] }) }, h("b", row[by]));
  return row.job ? h("a", { href: jobLink(row.job) }, h("b", row.job), " ", row.name) : h("span.quiet", "earlier jobs");
}
