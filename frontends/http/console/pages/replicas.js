import { get } from "../lib/api.js";
import { bytes, count, role, sentence } from "../lib/format.js";
import { badge, card, emptyState, facts, notice, pageHeader, tiles } from "../ui/blocks.js";
import { live } from "../ui/live.js";
import { bars, figures, minor, table } from "../ui/table.js";

function slavesCard({ replicas = [] }) {
  const state = ({ inSync }) => (inSync ? badge("good", "In sync") : badge("warn", "Behind"));
  const protocol = (replica) => (replica.protocol === "classic" ? "Apache" : "Ramjet");
  const columns = [
    { label: "Address", kind: "tight", cell: (replica) => replica.address },
    { label: "State", kind: "tight", cell: state },
    minor({ label: "Protocol", cell: protocol }),
    minor(figures("Log offset", "logOffset")),
    bars("Behind by", "lagBytes", replicas, { format: bytes, tone: "warn" }),
  ];
  const content = replicas.length
    ? table({ columns, rows: replicas, key: (replica) => replica.address })
    : emptyState("replicas", "No slave is connected", "Messages are on this broker's disk alone.");
  return card({ title: "Slaves" }, content);
}

function masterCard({ master, connected, lagBytes }) {
  return card(
    { title: "Master" },
    facts([
      ["Address", master ?? "Not known"],
      ["State", connected ? badge("good", "Connected") : badge("bad", "Not connected")],
      ["This slave is behind by", bytes(lagBytes)],
    ]),
  );
}

function render(status) {
  const isSlave = status.role === "SLAVE";
  const { minLogOffset, maxLogOffset, confirmedLogOffset } = status;
  return [
    status.problem && notice("bad", "Replication has a problem", sentence(status.problem)),
    tiles([
      { label: "Role", value: role(status.role), note: `broker id ${status.brokerId}` },
      {
        label: "Sends",
        value: status.writable ? "Accepted" : "Refused",
        tone: !status.writable && !isSlave && "bad",
        note: isSlave ? "they go to the master" : "on this broker",
      },
      {
        label: "Failover",
        value: status.failover ? "Automatic" : "Manual",
        note: `epoch ${count(status.epoch)}`,
      },
      {
        label: "Unconfirmed",
        value: bytes(Math.max(0, maxLogOffset - confirmedLogOffset)),
        note: "hidden from consumers",
      },
    ]),
    isSlave ? masterCard(status) : slavesCard(status),
    card(
      { title: "This broker's log" },
      facts([
        ["Begins at", count(minLogOffset)],
        ["Confirmed to", count(confirmedLogOffset)],
        ["Ends at", count(maxLogOffset)],
      ]),
    ),
  ];
}

/** @param {import("../main.js").Visit} visit */
export function replicasPage({ signal }) {
  return [
    pageHeader({ title: "Replicas", about: "This broker's role, and the copies of its log." }),
    live({ signal, load: () => get("replicas", {}, signal), render }).element,
  ];
}
