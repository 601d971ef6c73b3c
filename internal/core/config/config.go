// Package config reads harness.yaml and resolves it into the plan that a task runs.
//
// The operator's file can set everything. A repository's file, and the configuration in a request, can
// add pipelines, prompts and checks and can lower limits; neither can widen anything.
package config

import "time"

// Config is the operator's configuration, with every default filled in.
type Config struct {
	Models    map[string]Model     `yaml:"models"`
	Agents    map[string]Agent     `yaml:"agents"`
	Runtimes  map[string]Runtime   `yaml:"runtimes"`
	Pipelines map[string]Pipeline  `yaml:"pipelines"`
	Limits    Limits               `yaml:"limits"`
	Checks    Checks               `yaml:"checks"`
	Setup     string               `yaml:"setup"`
	Services  []Service            `yaml:"services"`
	Tenants   map[string]Tenant    `yaml:"tenants"`
	Sandbox   Sandbox              `yaml:"sandbox"`
	Policy    Policy               `yaml:"policy"`
	Tools     map[string]Tool      `yaml:"tools"`
	MCP       map[string]MCPServer `yaml:"mcp"`
	Hooks     []Hook               `yaml:"hooks"`
	Git       []GitRemote          `yaml:"git"`
	Forges    []Forge              `yaml:"forges"`
	// Secrets names environment variables whose values are masked wherever they appear in a tool's output.
	Secrets       []string          `yaml:"secrets"`
	API           API               `yaml:"api"`
	OIDC          OIDC              `yaml:"oidc"`
	Observability Observability     `yaml:"observability"`
	Notify        map[string]Notify `yaml:"notify"`
	SLA           string            `yaml:"sla"`
	// Retention is how long an ended task is kept. Zero keeps it for ever.
	Retention time.Duration `yaml:"retention"`

	// Dir holds the file, its catalogue.json, contracts/, skills/ and extensions/.
	Dir string `yaml:"-"`

	// written holds the line of every key in the file, by its dotted path.
	written map[string]int
	// variables names what the file's ${VAR} references read.
	variables []string
	// modelsFromEnvironment is set when the file has no models, so that services may see different ones.
	modelsFromEnvironment bool
	catalogue             catalogue
}

// Agent changes a built-in agent or adds one.
type Agent struct {
	Description   string         `yaml:"description"`
	Prompt        string         `yaml:"prompt"`
	Model         string         `yaml:"model"`
	FallbackModel string         `yaml:"fallback_model"`
	Runtime       string         `yaml:"runtime"`
	Tools         []string       `yaml:"tools"`
	Writes        *bool          `yaml:"writes"`
	WritePaths    []string       `yaml:"write_paths"`
	Commands      []string       `yaml:"commands"`
	Rules         []Rule         `yaml:"rules"`
	DelegatesTo   []string       `yaml:"delegates_to"`
	Reviews       *bool          `yaml:"reviews"`
	Limits        Limits         `yaml:"limits"`
	AnswerSchema  map[string]any `yaml:"answer_schema"`
}

// Pipeline is a graph of stages.
type Pipeline struct {
	Stages    []Stage `yaml:"stages"`
	MaxRounds int32   `yaml:"max_rounds"`
	MaxDepth  int32   `yaml:"max_depth"`
	MaxWidth  int32   `yaml:"max_width"`
}

// Stage hands the task to one agent. With no After it follows the stage before it; `after: []` starts it at once.
type Stage struct {
	ID         string    `yaml:"id"`
	Agent      string    `yaml:"agent"`
	Spec       string    `yaml:"spec"`
	After      *[]string `yaml:"after"`
	Targets    []string  `yaml:"targets"`
	Acceptance []string  `yaml:"acceptance"`
	Artifacts  []string  `yaml:"artifacts"`
	Budget     Limits    `yaml:"budget"`
	Timeout    string    `yaml:"timeout"`
	OnTimeout  string    `yaml:"on_timeout"`
}

// Limits are ceilings on spending. Zero means none.
type Limits struct {
	Tokens       int64         `yaml:"tokens"`
	CostUSD      float64       `yaml:"cost_usd"`
	Duration     time.Duration `yaml:"duration"`
	CallsPerTool int64         `yaml:"calls_per_tool"`
	Steps        int64         `yaml:"steps"`
}

// Checks apply to every task.
type Checks struct {
	Acceptance []string    `yaml:"acceptance"`
	Suite      string      `yaml:"suite"`
	Protect    []string    `yaml:"protect"`
	Invariants []Invariant `yaml:"invariants"`
}

// Invariant is a command that must keep passing while agents work.
type Invariant struct {
	Command    string `yaml:"command"`
	EverySteps int32  `yaml:"every_steps"`
}

// Service is a process that runs beside a session's commands.
type Service struct {
	Name    string `yaml:"name"`
	Command string `yaml:"command"`
	Ready   string `yaml:"ready"`
}

// Tenant holds one tenant's quotas for a calendar month. Zero means none.
type Tenant struct {
	Tokens  int64   `yaml:"tokens"`
	CostUSD float64 `yaml:"cost_usd"`
	Steps   int64   `yaml:"steps"`
}

// Sandbox says what commands may reach and use.
type Sandbox struct {
	// Tier is "auto", "namespaces", "landlock", "seatbelt" or "none".
	Tier string `yaml:"tier"`
	// Read lists more paths that commands may read.
	Read []string `yaml:"read"`
	// Include has patterns for git-ignored files of a checkout that commands may see, as --include does.
	Include []string `yaml:"include"`
	// Env sets more variables for commands.
	Env map[string]string `yaml:"env"`
	// Network lists the hosts that a call may ask for, as HOST, HOST:PORT or *.DOMAIN.
	Network []string `yaml:"network"`
	// SharedNetwork lets commands use the executor's own network where they cannot have a private one.
	SharedNetwork bool `yaml:"shared_network"`
	// Packages says what commands get from package registries: "ask" a person about a new package, "allow" any,
	// serve only the "existing" ones, or "off".
	Packages string `yaml:"packages"`
	// SetupNetwork lists the hosts that `setup` may reach.
	SetupNetwork []string `yaml:"setup_network"`
	// Credentials are added to requests on their way out, so that commands never see them.
	Credentials []Credential `yaml:"credentials"`
	// CAFile holds more certificate authorities to trust.
	CAFile string `yaml:"ca_file"`

	Timeout     time.Duration `yaml:"timeout"`
	CPU         time.Duration `yaml:"cpu"`
	MemoryMB    int64         `yaml:"memory_mb"`
	Processes   int           `yaml:"processes"`
	OutputMB    int64         `yaml:"output_mb"`
	WorkspaceMB int64         `yaml:"workspace_mb"`
	// Slots bounds the commands that one executor runs at once.
	Slots int `yaml:"slots"`
}

// Credential authenticates requests to one host.
type Credential struct {
	Host string `yaml:"host"`
	// Username makes it basic authentication; without one the secret is a bearer token.
	Username  string `yaml:"username"`
	SecretEnv string `yaml:"secret_env"`
}

// Policy applies to every agent.
type Policy struct {
	Rules []Rule `yaml:"rules"`
	// RequireContracts refuses an external call that no contract covers.
	RequireContracts bool `yaml:"require_contracts"`
}

// Rule denies a call, or holds it for approval, when a CEL expression is true of it.
type Rule struct {
	When   string `yaml:"when"`
	Action string `yaml:"action"`
	Reason string `yaml:"reason"`
}

// Tool is a command offered to models as a tool. It gets its arguments as JSON on standard input.
type Tool struct {
	Description string         `yaml:"description"`
	Parameters  map[string]any `yaml:"parameters"`
	Command     string         `yaml:"command"`
	// Effect is "read", "workspace" or "external".
	Effect string `yaml:"effect"`
	// Network lists the hosts that an external tool may reach.
	Network []string `yaml:"network"`
	// Env names the executor's variables that the command gets. Their values are masked in its output.
	Env     []string      `yaml:"env"`
	Timeout time.Duration `yaml:"timeout"`
	// Extension is the folder of the extension that declares it, if one does.
	Extension string `yaml:"-"`
}

// MCPServer is a source of tools, reached by Command over stdio or by URL.
type MCPServer struct {
	Command []string          `yaml:"command"`
	Env     map[string]string `yaml:"env"`
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers"`
	// Extension is the folder of the extension that declares it, if one does.
	Extension string `yaml:"-"`
}

// Hook is an operator's command that can block or rewrite a call.
type Hook struct {
	// On is "before_tool", "after_tool", "before_model" or "after_model".
	On string `yaml:"on"`
	// Tools limits a tool hook to these names or globs.
	Tools   []string      `yaml:"tools"`
	Command string        `yaml:"command"`
	Timeout time.Duration `yaml:"timeout"`
	// Extension is the folder of the extension that declares it, if one does.
	Extension string `yaml:"-"`
}

// GitRemote allows tasks to start from the repositories under URL.
type GitRemote struct {
	URL         string   `yaml:"url"`
	Username    string   `yaml:"username"`
	PasswordEnv string   `yaml:"password_env"`
	Push        bool     `yaml:"push"`
	Tenants     []string `yaml:"tenants"`
	// Forge and Repository are set on an entry that comes from `forges`. The forge supplies its credentials.
	Forge      *Forge `yaml:"-"`
	Repository string `yaml:"-"`
}

// API bounds what one token may ask of a gateway.
type API struct {
	RequestsPerSecond float64 `yaml:"requests_per_second"`
}

// Observability says what is recorded and where alerts go.
type Observability struct {
	// Level is "full" or "lite".
	Level string `yaml:"level"`
	// TraceURL is a link to a trace, with {trace_id} in it.
	TraceURL      string      `yaml:"trace_url"`
	ExportOnAlert AlertExport `yaml:"export_on_alert"`
}

// AlertExport receives failed steps and broken invariants.
type AlertExport struct {
	File      string `yaml:"file"`
	Webhook   string `yaml:"webhook"`
	SecretEnv string `yaml:"secret_env"`
}
