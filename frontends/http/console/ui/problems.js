// What needs an operator's attention, the worst first.

import { count, percent, plural, sentence } from "../lib/format.js";
import { href } from "../lib/route.js";
import { notice } from "./blocks.js";
import { linkButton } from "./controls.js";

export function diskPercent({ usedBytes, totalBytes }) {
  return totalBytes ? (100 * usedBytes) / totalBytes : undefined;
}

function diskProblem(disk) {
  const used = diskPercent(disk);
  const passed = [
    [disk.refusePercent, "bad", "sends are refused"],
    [disk.forcePercent, "bad", "the oldest messages may be deleted, whatever their age"],
    [disk.cleanPercent, "warn", "expired messages are deleted at any hour"],
  ].find(([mark]) => used > mark);
  if (!passed) return undefined;
  const [mark, tone, effect] = passed;
  return notice(tone, `The disk is ${percent(used)} full`, `Above ${percent(mark)}, ${effect}.`);
}

function replicaProblem({ role, connected, replicas = [] }) {
  const action = linkButton("Replicas", href("replicas"));
  if (role === "SLAVE" && !connected) {
    return notice("bad", "This slave is not connected to a master", undefined, action);
  }
  const behind = replicas.filter((replica) => !replica.inSync).map((replica) => replica.address);
  const title = `${plural(behind.length, "replica")} out of sync`;
  return behind.length > 0 && notice("warn", title, behind.join(", "), action);
}

function groupProblem({ name, warnings }) {
  const more = warnings.length > 1 ? ` (and ${count(warnings.length - 1)} more)` : "";
  const action = linkButton("Open group", href("group", { name }));
  return notice("warn", `Group ${name}`, warnings[0] + more, action);
}

export function problems(overview, replication, groups) {
  const found = [
    overview.problem && notice("bad", "The broker has a problem", sentence(overview.problem)),
    diskProblem(overview.disk),
    replicaProblem(replication),
    ...groups.filter((group) => group.warnings?.length).map(groupProblem),
    overview.deadLetters > 0 &&
      notice(
        "warn",
        `${plural(overview.deadLetters, "dead letter")} waiting`,
        "Consumers gave up on these messages.",
        linkButton("Review", href("dead-letters")),
      ),
  ].filter(Boolean);
  return found.length ? found : notice("good", "Nothing needs attention");
}
