// What the checks said about one tree.

import { get, taskPath } from "../api.js";
import { plural } from "../format.js";
import { exact, h } from "../ui/dom.js";
import { badge, output, problem } from "../ui/parts.js";
import { useLoad } from "../ui/state.js";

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
    suite && checkRow(suite, `the whole suite, ${plural(suite.passing, "test")} passing`),
    listed("bad", "Newly failing", suite?.newly_failing), listed("bad", "Removed", suite?.removed), listed("bad", "Newly skipped", suite?.newly_skipped),
    listed("warn", "Already failing", suite?.already_failing), listed("warn", "Flaky", suite?.flaky),
    listed("warn", "Ignored files, not delivered", leftBehind));
}

/**
 * Says whether exactly these files were checked. A check of other files is never shown as theirs.
 * @param {{followed: import("../task/follow.js").Followed, snapshot: string}} props
 */
export function ChecksOf({ followed: { task, checks, commands }, snapshot }) {
  const check = checks.findLast((one) => one.snapshot === snapshot);
  /** @type {import("../ui/state.js").Loaded<Verification | null>} */
  const loaded = useLoad(String(check?.seq), async (signal) => {
    if (!check) return null;
    const { events } = await get(`${taskPath(task.id)}/events`, { after_seq: check.seq - 1, page_size: 1 }, { signal });
    return events[0].handoff_verify.verification;
  });
  const none = commands.length ? "" : "The task has no check of its own.";
  if (!check) {
    return h("p.checked", badge("not checked"), " No check has run on these files. ", checks.length > 0 && "Earlier checks ran on other files. ", none);
  }
  if (!loaded.value) return problem(loaded);
  const ran = commandsOf(loaded.value);
  const missing = commands.filter((command) => !ran.includes(command));
  const status = !check.passed ? badge("checks failed") : !ran.length ? badge("not checked") : missing.length ? badge("partly checked", "warn") : badge("checks passed");
  return [
    h("p.checked", status, " ", missing.length > 0 ? ["The task's checks have not run on these files: ", h("code", exact(missing.join("; ")))] : !ran.length && none),
    evidence(loaded.value),
  ];
}
