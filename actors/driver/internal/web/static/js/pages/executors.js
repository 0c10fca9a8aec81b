import { get } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, facts, plural, roughly } from "../format.js";
import { changed } from "../place.js";
import { alarming, card, choices, empty, gauge, hostFilter, hostOrder, meter, pager, pill, stats, table } from "../widgets.js";
import { noExecutors } from "./overview.js";

const states = ["active", "joining", "draining", "sick", "excluded", "unreachable", "lost"];
const slowSpeed = 0.67;

export const executorsPage = {
  load: ({ match, state, rack, order, offset }) => get("fleet", { match, state, rack, order, offset }),
  view: (fleet, params) => ({
    title: "Executors",
    content: [h("h1", "Executors"), fleet.racks.length === 0 ? card({ id: "no-executors" }, noExecutors()) : [summary(fleet, params), list(fleet)]],
  }),
};

function summary(fleet, params) {
  const sum = (field) => fleet.racks.reduce((total, rack) => total + rack[field], 0);
  const inState = (state) => fleet.states[state] ?? 0;
  return card({ id: "racks" },
    stats(
      ["Members", count(sum("executors") - inState("lost"))],
      ["Cores in use", count(sum("cpus_used")), `of ${count(sum("cpus"))}`],
      ["Draining", count(inState("draining"))],
      ["Excluded", alarming(inState("excluded"))],
      ["Unreachable or lost", alarming(inState("unreachable") + inState("lost"))]),
    fleet.racks.length > 1 && h("div.racks", fleet.racks.map((rack) => rackTile(rack, params.rack === rack.name))));
}

const rackTile = (rack, chosen) =>
  h("a", { href: changed({ rack: chosen ? undefined : rack.name, offset: undefined }), "aria-current": chosen && "true" },
    h("b.line", rack.name || "no rack"),
    meter({ running: rack.cpus_used }, rack.cpus),
    h("span.facts", plural(rack.executors, "executor"), rack.troubled > 0 && [", ", h("span.bad", `${count(rack.troubled)} out`)]));

const devices = (e) =>
  facts(e.gpus && plural(e.gpus.length, "GPU"), ...Object.entries(e.resources ?? {}).map(([name, n]) => `${count(n)} ${name}`), e.functions && plural(e.functions.length, "function"));

function list(fleet) {
  const present = states.filter((state) => fleet.states[state]).map((state) => [state, `${state} ${count(fleet.states[state])}`]);
  const tools = [hostFilter(), choices("State", "state", [[undefined, "All"], ...present], { offset: undefined }), hostOrder()];
  const { executors } = fleet;
  return card({ id: "executors", title: "By rack and host", tools }, executors.length === 0 ? empty("No executor matches") : table([
    executors.some((e) => e.rack) && ["Rack", "quiet.wide", (e) => e.rack],
    ["Host", "fill", (e) => [h("b", e.host), " ", h("code.quiet.wide", { title: facts(e.address, e.label) }, e.id)]],
    ["State", "", (e) => [pill(e.state), e.excluded_seconds > 0 && h("span.facts.wide", ` for ${roughly(e.excluded_seconds)}`),
      e.faults && h("span.facts.wide", ` ${e.faults[0].job ? `job ${e.faults[0].job}: ` : ""}${e.faults[0].reason}`)]],
    ["Cores in use", "bar", (e) => gauge(meter({ running: e.cpus_used }, e.cpus), `${e.cpus_used} / ${e.cpus}`, "8ch")],
    ["Memory", "number.wide", (e) => bytes(e.memory)],
    executors.some(devices) && ["Devices", "wide", devices],
    ["Speed", "number", (e) => (e.speed < slowSpeed ? pill("straggler", `${e.speed.toFixed(2)}×`) : `${e.speed.toFixed(2)}×`)],
    ["Succeeded", "number.wide", (e) => count(e.succeeded)],
    ["Failed", "number", (e) => alarming(e.failed)],
  ], executors), pager(fleet));
}
