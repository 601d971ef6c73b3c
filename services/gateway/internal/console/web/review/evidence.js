// What the checks said about one tree.

import { get, taskPath } from "../api.js";
import { plural } from "../format.js";
import { exact, h } from "../ui/dom.js";
import { badge, output, problem } from "../ui/parts.js";
import { useLoad } from "../ui/state.js";

/** @typedef {import("../task/follow.js").Followed} Followed */
/** @typedef {import("./files.js").LoadedDiff} LoadedDiff */

const recentChecks = 4;

/** @type {(tone: string, title: string, names?: string[]) => Child} */
const listed = (tone, title, names = []) => names.length > 0 && h(`p.notice.${tone}`, `${title}: `, h("code", exact(names.join(", "))));

/** @type {(check: CheckResult, note?: string) => Child} */
const checkRow = ({ command, passed, output: printed }, note) => h("details.check-result", { key: `${command} ${passed} ${note}`, open: !passed },
  h("summary", badge(passed ? "passed" : "failed"), h("code", exact(command)), note && h("small", note)), output(printed || "It printed nothing."));

/** @param {Verification} verification */
const commandsOf = ({ checks, suite }) => [...checks, ...(suite ? [suite] : [])].map(({ command }) => command);

/** @param {Verification} verification */
export function evidence({ checks, suite, violations, proof, left_behind: leftBehind }) {
  return h(".evidence",
    violations.map((text) => h("p.notice.bad", text)),
    proof?.changed_tests.map(({ test, reason }) => h("p.notice.warn", "Changed on purpose: ", h("code", exact(test)), ` ${reason}`)),
    listed("warn", "No check read", proof?.untouched),
    checks.map((check) => checkRow(check)),
    // A suite whose report cannot be read counts as one test, however many it ran.
    suite && checkRow(suite, suite.passing > 1 ? `the whole suite, ${plural(suite.passing, "test")} passing` : "the whole suite"),
    listed("bad", "Newly failing", suite?.newly_failing), listed("bad", "Removed", suite?.removed), listed("bad", "Newly skipped", suite?.newly_skipped),
    listed("warn", "Already failing", suite?.already_failing), listed("warn", "Flaky", suite?.flaky),
    listed("warn", "Ignored files, not delivered", leftBehind));
}

/**
 * Finds the newest check of exactly the files of a diff.
 * @param {Followed} followed
 * @param {LoadedDiff} diff
 * @param {AbortSignal} signal
 */
async function checkOf({ task, checks }, diff, signal) {
  const same = checks.findLast(({ snapshot }) => snapshot === diff.snapshot || snapshot === diff.sides.to);
  if (same || !task.revisions.length) return same;
  // A follow-up is checked with its branch's .git, so the same files have another id. A diff of the two tells.
  for (const check of checks.slice(-recentChecks).reverse()) {
    const query = { from_snapshot: check.snapshot, to_snapshot: diff.snapshot, summary_only: true, page_size: 1 };
    if (!(await get(`${taskPath(task.id)}/diff`, query, { signal })).changes.length) return check;
  }
  return undefined;
}

/**
 * Says whether exactly these files were checked. A check of other files is never shown as theirs.
 * @param {{followed: Followed, diff: LoadedDiff}} props
 */
export function ChecksOf({ followed, diff }) {
  const { task, checks } = followed;
  const commands = [...followed.commands, ...task.revisions.filter(({ state }) => /RUNNING|DELIVERED/.test(state)).flatMap(({ acceptance }) => acceptance)];
  /** @type {import("../ui/state.js").Loaded<Verification | null>} */
  const loaded = useLoad(diff.snapshot, async (signal) => {
    const check = await checkOf(followed, diff, signal);
    if (!check) return null;
    const { events } = await get(`${taskPath(task.id)}/events`, { after_seq: check.seq - 1, page_size: 1 }, { signal });
    return events[0].handoff_verify.verification;
  }, { version: checks.length });
  if (loaded.value === undefined) return h(".checked", loaded.error ? problem(loaded) : "\u00a0");
  const none = commands.length ? "" : "The task has no check of its own.";
  if (!loaded.value) {
    return h("p.checked", badge("not checked"), " No check has run on these files. ", checks.length > 0 && "Earlier checks ran on other files. ", none);
  }
  const ran = commandsOf(loaded.value);
  const missing = commands.filter((command) => !ran.includes(command));
  const status = !loaded.value.passed ? badge("checks failed") : !ran.length ? badge("not checked") : missing.length ? badge("partly checked", "warn") : badge("checks passed");
  const notRun = loaded.value.passed ? "The task's checks have not run on these files: " : "Not run on these files: ";
  return [
    h("p.checked", status, " ", missing.length > 0 ? [notRun, h("code", exact(missing.join("; ")))] : !ran.length && none),
    evidence(loaded.value),
  ];
}
