import { h } from "../dom.js";
import { bytes, count, facts, plural } from "../format.js";
import { explanation, noExecutors, troubleCard } from "../hosts.js";
import { changed } from "../place.js";
import { table } from "../table.js";
import { alarming, card, chip, choices, empty, gauge, hostTools, meter, pager, pill, stats, unlessZero } from "../widgets.js";

const states = ["active", "joining", "draining", "sick", "excluded", "unreachable", "lost"];
const slowSpeed = 0.67;

export const executorsPage = {
  load: (get, { match, host, state, rack, order, offset }) => get("fleet", { match, host, state, rack, order, offset }),
  view(fleet, params) {
    const sum = (field) => fleet.racks.reduce((total, rack) => total + rack[field], 0);
    const lost = fleet.states.lost ?? 0;
    // A link to one host leads here, so that host's cure is shown too.
    const troubled = params.host ? fleet.executors.filter((e) => ["sick", "excluded", "lost"].includes(e.state)) : [];
    return {
      title: "Executors",
      content: [
        h("h1", "Executors"),
        sum("executors") === lost && noExecutors(lost),
        fleet.racks.length > 0 && [summary(fleet, sum, params), list(fleet), troubleCard({ count: troubled.length, executors: troubled })],
      ],
    };
  },
};

function summary(fleet, sum, params) {
  const inState = (state) => fleet.states[state] ?? 0;
  return card({ id: "racks" },
    stats(
      ["Members", count(sum("executors") - inState("lost"))],
      ["Cores in use", count(sum("cpus_used")), `of ${count(sum("cpus"))}`],
      ["Draining", count(inState("draining"))],
      ["Sick or excluded", alarming(inState("sick") + inState("excluded"))],
      ["Unreachable or lost", alarming(inState("unreachable") + inState("lost"))]),
    fleet.racks.length > 1 && h("div.racks", fleet.racks.map((rack) => rackTile(rack, params.rack === rack.name))));
}

const rackTile = (rack, chosen) =>
  h("a.node", { href: changed({ rack: chosen ? undefined : rack.name, offset: undefined }), "aria-current": chosen && "true", "data-key": `=${rack.name}` },
    h("b", rack.name || "no rack"),
    meter({ running: rack.cpus_used }, rack.cpus),
    h("span.facts", plural(rack.executors, "executor"), rack.troubled > 0 && [", ", h("span.bad", `${count(rack.troubled)} out`)]));

const devices = (e) =>
  facts(e.gpus && plural(e.gpus.length, "GPU"), ...Object.entries(e.resources ?? {}).map(([name, n]) => `${count(n)} ${name}`), e.functions && plural(e.functions.length, "function"));

// An id is the host's name and a few random digits, of which only those add anything.
const idOf = (e) => (e.id.startsWith(`${e.host}-`) ? e.id.slice(e.host.length) : ` ${e.id}`);

function list(fleet) {
  const present = states.filter((state) => fleet.states[state]).map((state) => [state, `${state} ${count(fleet.states[state])}`]);
  const tools = [chip("rack", { offset: undefined }), hostTools(), choices("State", "state", [[undefined, "All"], ...present], { offset: undefined })];
  const { executors } = fleet;
  return card({ id: "executors", title: "By rack and host", tools }, executors.length === 0 ? empty("No executor matches") : table([
    ["Host", "fill", (e) => [h("b", e.host), h("span.quiet", { title: facts(e.address, e.label) }, idOf(e)), h("div.facts", explanation(e))]],
    ["State", "state", (e) => pill(e.state)],
    ["Cores in use", "bar", (e) => e.cpus > 0 && gauge(meter({ running: e.cpus_used }, e.cpus), `${e.cpus_used} / ${e.cpus}`, "8ch")],
    executors.some((e) => e.rack) && ["Rack", "name.labelled", (e) => e.rack],
    ["Memory", "number.labelled", (e) => e.memory > 0 && bytes(e.memory)],
    executors.some(devices) && ["Devices", "name", devices],
    ["Speed", "number.labelled", (e) => (e.speed < slowSpeed ? pill("straggler", `${e.speed.toFixed(2)}×`) : `${e.speed.toFixed(2)}×`)],
    ["Succeeded", "number.labelled", (e) => unlessZero(e.succeeded)],
    ["Failed", "number.labelled", (e) => alarming(e.failed)],
  ], executors, (e) => e.id), pager(fleet));
}
