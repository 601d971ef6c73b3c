// What a task has changed, and what its checks said.

import { get, taskPath } from "./api.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { badge, card, empty, table } from "./parts.js";

const mostLines = 5000;

function patchLines(patch) {
  const all = new TextDecoder().decode(Uint8Array.from(atob(patch), (c) => c.charCodeAt(0))).replace(/\n$/, "").split("\n");
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  let inHunk = false;
  const drawn = all.slice(0, mostLines).map((line) => {
    if (line.startsWith("diff --git ")) {
      inHunk = false;
      return h(".file", line.slice(11).replace(/^a\/(.*) b\/\1$/, "$1"));
    }
    inHunk ||= line.startsWith("@@");
    if (inHunk) return h(`.${kinds[line[0]] ?? ""}`, line || " ");
    return /^(new|old|deleted|rename|GIT binary)/.test(line) && h(".hunk", line);
  });
  return [h(".patch", drawn), all.length > mostLines && empty(`${count(all.length - mostLines)} more lines: see `, h("code", "pi-harness diff"), ".")];
}

export function diff({ changes, patch, patch_omitted: omitted }) {
  if (!changes.length) return empty("No file changed.");
  return omitted ? empty("The patch is too large to show: see ", h("code", "pi-harness fetch"), ".") : patchLines(patch);
}

const check = ({ command, passed, output }, ...notes) => h(".call", h(".line", h("code", command), badge(passed ? "passed" : "failed")), notes, output && h("pre.output", output));

function checks(verification) {
  if (!verification) return empty("Nothing has been checked yet.");
  const { checks: ran, suite, violations, left_behind: left } = verification;
  const listed = (tone, title, names) => names.length > 0 && h(`p.notice.${tone}`, `${title}: ${names.join(", ")}`);
  return [
    violations.map((text) => h("p.notice.bad", text)), ran.map((one) => check(one)),
    suite && check(suite, listed("bad", "Newly failing", suite.newly_failing), listed("bad", "Removed", suite.removed), listed("bad", "Newly skipped", suite.newly_skipped),
      listed("warn", "Already failing", suite.already_failing), listed("warn", "Flaky", suite.flaky)),
    listed("warn", "Ignored files, not delivered", left), !ran.length && !suite && empty("The task has no check to run."),
  ];
}

export function changesTab(element, id, signal) {
  return {
    async load(task) {
      const changed = task.handoffs.length ? await get(`${taskPath(id)}/diff`, { page_size: 500 }, { signal }) : { changes: [] };
      fill(element, h(".stack",
        task.result?.summary && card("Summary", h("p.prose", task.result.summary)), card("Checks", checks(task.last_verification)),
        card("Changes", changed.changes.length > 0 && table(["File", "", "#Added", "#Removed"], changed.changes.map((change) => [
          h("code", change.path), h("span.dim", change.kind.replace("CHANGE_KIND_", "").toLowerCase(), change.test && ", a test"),
          h("span.good", `+${change.lines_added}`), h("span.bad", `−${change.lines_removed}`)])), diff(changed))));
    },
  };
}
