// Loaded into every Node process of a check. If the process is Jest, Vitest or Mocha, it makes that runner run every
// test and write a report in Jest's JSON format.
"use strict";
const program = process.argv[1] ?? "";
const runner = /(?:^|\/)(?:\.bin\/_?|node_modules\/)(jest|vitest|mocha|react-scripts)(?:-cli)?(?:$|\/(?:bin\/|vitest\.mjs|lib\/cli\/|scripts\/test\.js))/.exec(program)?.[1];
const report = `${process.env.PI_HARNESS_REPORTS}/node-${process.pid}.json`;
const only = (process.env.PI_HARNESS_ONLY ?? "").split(" ").filter(Boolean);

/** @param {string[]} flags */
function addFlags(...flags) {
  const rest = process.argv.splice(2).filter((word, i, words) => !/^(--bail(=.*)?|-b)$/.test(word) && !(words[i - 1] === "--bail" && /^\d+$/.test(word)));
  const end = rest.includes("--") ? rest.indexOf("--") : rest.length;
  process.argv.push(...rest.slice(0, end), ...flags, ...rest.slice(end));
}

// A runner that the tests start themselves is left alone.
function claim() {
  process.env.PI_HARNESS_RUNNER = runner;
}

// Mocha takes one reporter only, so its events are read instead.
function listenToMocha() {
  const { EventEmitter } = require("events");
  const emit = EventEmitter.prototype.emit;
  const statuses = { pass: "passed", fail: "failed", pending: "pending" };
  const assertionResults = [];
  let root;
  EventEmitter.prototype.emit = function (event, test) {
    if (event === "start" && !root && this.suite?.root) {
      root = this;
      claim();
    } else if (this === root && Object.hasOwn(statuses, event)) {
      assertionResults.push({ fullName: test.fullTitle(), status: statuses[event], hook: test.type === "hook" });
    } else if (this === root && event === "end") {
      require("fs").writeFileSync(report, JSON.stringify({ testResults: [{ assertionResults }] }));
    }
    return emit.apply(this, arguments);
  };
}

const files = only.every((file) => /\.[cm]?[jt]sx?$/.test(file)) ? only : [];
const asksForOwnReport = process.argv.some((word) => word.startsWith("--outputFile"));
if (process.env.PI_HARNESS_RUNNER || !require("worker_threads").isMainThread) {
  // Not the outermost runner.
} else if (runner === "mocha") {
  addFlags("--no-bail");
  listenToMocha();
} else if (runner === "vitest" && !asksForOwnReport) {
  claim();
  addFlags("--bail=0", "--reporter=default", "--reporter=json", `--outputFile.json=${report}`, ...files);
} else if ((runner === "jest" || (runner === "react-scripts" && program.endsWith("/test.js"))) && !asksForOwnReport) {
  claim();
  addFlags("--bail=0", "--json", `--outputFile=${report}`, ...files);
}
