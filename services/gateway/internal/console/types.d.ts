// What the pages read of the API's replies (proto/piharness/v1) and of the console's own (views.go).
// The API writes 64-bit numbers as strings.

type Child = import("preact").ComponentChildren;
type Count = number | string;
type ApiError = Error & { status?: number };
/** The fields of a form, by name. */
type Fields = Record<string, string>;

interface Highlighter {
  getLanguage(name: string): object | undefined;
  highlight(code: string, options: { language: string; ignoreIllegals: boolean }): { value: string };
}

interface Server {
  token: { name: string; role: string; tenant: string };
  pipelines: string[];
  models: string[];
  local_sources: boolean;
}

interface Usage {
  input_tokens?: Count;
  output_tokens?: Count;
  cache_read_tokens?: Count;
  cache_write_tokens?: Count;
  cost_usd?: number;
  unpriced?: boolean;
  steps?: Count;
  estimated_requests?: Count;
}

interface Limits {
  tokens: Count;
  cost_usd: number;
  duration: string;
  calls_per_tool: Count;
  steps: Count;
}

interface Failure {
  reason: string;
  message: string;
}

interface Source {
  git?: { url: string; ref: string; push: boolean };
  checkout?: { path: string };
  local?: object | null;
}

interface Task {
  id: string;
  state: string;
  goal: string;
  pipeline: string;
  spec: { source?: Source; interactive: boolean };
  submitted_by: string;
  create_time: string;
  end_time?: string;
  usage?: Usage;
  limits?: Limits;
  base_snapshot: string;
  handoffs: Handoff[];
  waits: Wait[];
  result?: Result;
  failure?: Failure;
  unconfirmed_calls: string[];
  forked_from?: { task_id: string; session: string; step: number };
  trace_url: string;
  last_seq: Count;
  health: number;
  setbacks: number;
  pruned_before_seq: Count;
  revisions: Revision[];
  attempts: Attempt[];
}

interface TaskPage {
  tasks: Task[];
  next_page_token: string;
}

interface Handoff {
  id: string;
  parent: string;
  agent: string;
  session: string;
  after: string[];
  phase: string;
  title: string;
  round: number;
  summary: string;
}

interface Wait {
  id: string;
  kind: string;
  session: string;
  message: string;
  tool: string;
  arguments: string;
}

interface Result {
  verification: Verification;
  verified: boolean;
  verdict: string;
  summary: string;
  review: string;
  pushed_branch: string;
}

interface CheckResult {
  command: string;
  passed: boolean;
  output: string;
}

interface Verification {
  snapshot: string;
  passed: boolean;
  checks: CheckResult[];
  left_behind: string[];
  violations: string[];
  suite?: CheckResult & Record<"newly_failing" | "removed" | "newly_skipped" | "already_failing" | "flaky", string[]> & { passing: number };
  proof?: { untouched: string[]; changed_tests: { test: string; reason: string }[] };
}

interface Revision {
  number: number;
  kind: string;
  state: string;
  text: string;
  by: string;
  acceptance: string[];
  start?: { snapshot: string; base_snapshot: string };
  snapshot: string;
  verified: boolean;
  verdict: string;
  summary: string;
  pushed_commit: string;
  failure?: Failure;
}

interface Attempt {
  number: number;
  coder?: { agent: string; model: string };
  state: string;
  reason: string;
  sessions: string[];
  usage?: Usage;
  seconds: number;
  snapshot: string;
  verified: boolean;
  verdict: string;
  tests_passing: number;
  summary: string;
  cross_tests: { tests_of: number; failed: number; failing: string[]; not_loaded: boolean }[];
}

interface PullRequest {
  state: string;
  repository: string;
  number: Count;
  url: string;
  problem: string;
}

interface FileChange {
  path: string;
  old_path: string;
  kind: string;
  lines_added: number;
  lines_removed: number;
  binary: boolean;
  test: boolean;
  old_size: Count;
  size: Count;
  old_mode: string;
  mode: string;
}

interface Diff {
  base_snapshot: string;
  snapshot: string;
  changes: FileChange[];
  next_page_token: string;
}

interface FileDiff {
  /** `lines` is in Base64. */
  hunks: { old_start: number; new_start: number; lines: string }[];
  binary: boolean;
  hunks_omitted: boolean;
}

interface ModelRequest {
  model: { api: string };
  system_prompt: string;
  tools: { name: string }[];
  messages: { role: string; text: string; reasoning: string; images: object[]; tool_uses: { name: string; arguments: string }[] }[];
  body: string;
}

interface Preview {
  session: string;
  step: number;
  text: string;
  reasoning: string;
  output: string;
}

/** A task and its journal in outline. `steps` holds them all, though the server sends only those that changed. */
interface Progress {
  task: Task;
  now: string;
  seq: number;
  steps: StepRow[];
  sessions: SessionRow[];
  checks: Check[];
  spans: Span[];
  messages: { text: string; time: string; read_by?: string }[];
  trees: Tree[];
  commands: string[];
  stopping: string;
  inherited?: Usage;
}

interface StepName {
  session: string;
  step: number;
}

interface StepRow extends StepName {
  index: number;
  seq: number;
  intent: string;
  words?: string;
  setback?: string;
  troubled?: boolean;
  replied?: boolean;
  inherited?: boolean;
  ms: number;
  usage?: Usage;
  calls?: CallRow[];
  spans?: Span[];
}

interface CallRow {
  tool: string;
  subject: string;
  outcome: string;
  ms: number;
}

interface SessionRow {
  name: string;
  agent: string;
  parent: string;
  spec: string;
  outcome: string;
  usage: Usage;
}

interface Check {
  passed: boolean;
  snapshot: string;
  seq: number;
}

interface Span {
  lane: string;
  activity: string;
  label: string;
  start: number;
  ms: number;
}

interface Tree {
  handoff: string;
  snapshot: string;
  sessions: string[];
  state: string;
}

interface Step extends StepName {
  model: string;
  model_ns: number;
  snapshot: string;
  snapshot_after: string;
  lock_files?: Record<string, string>;
  told?: string[];
  words?: string;
  reasoning?: string;
  usage?: Usage;
  calls?: Call[];
  notes?: string[];
  setbacks?: string[];
  inherited?: boolean;
}

interface Call {
  id: string;
  tool: string;
  arguments: string;
  outcome: string;
  output?: string;
  duration_ns: number;
  files_read?: Record<string, string>;
  files_changed?: string[];
}

interface Waste extends StepName {
  kind: string;
  subject: string;
  times: number;
  bytes: number;
}

type Spread = Record<"count" | "p50" | "p95" | "max", number>;

interface Audit {
  tasks: { tasks: number; states: Record<string, number>; failures: Record<string, number>; seconds: Spread; tokens: Spread; cost_usd: Spread };
  tools: { tool: string; calls: number; failed: number; denied: number; success_rate: number; seconds: Spread }[];
  tool_tasks: number;
}
