package chaos

import (
	"context"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/test/chaos/check"
)

// outside is the world that external calls reach: a recorder of effects, over HTTP and MCP, and a git server. It takes no notice of
// idempotency keys, so any repeat shows.
type outside struct {
	*httptest.Server
	repositories string
	// While gitDown is set the git server answers 503, and counts that in gitRefusals.
	gitDown     atomic.Bool
	gitRefusals atomic.Int64

	mu sync.Mutex
	// effects holds what each job's effects have received.
	effects map[string]map[string][]check.Act
	// intercept, if set, sees each request first, and may hold it up or drop it.
	intercept func(*http.Request) (passOn bool)
}

func newOutside(t *testing.T) *outside {
	o := &outside{repositories: t.TempDir(), effects: map[string]map[string][]check.Act{}}
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	create := exec.Command("sh", "-ec", `git init -q -b main work; cd work; echo start > README
		git add .; git -c user.name=test -c user.email=test@example.com commit -qm start
		git clone -q --bare . ../app.git; git -C ../app.git config core.logAllRefUpdates always`)
	create.Dir, create.Env = o.repositories, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + o.repositories}
	output, err := create.CombinedOutput()
	require.NoError(t, err, string(output))

	routes := http.NewServeMux()
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + o.repositories, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
	}
	routes.HandleFunc("/app.git/", func(w http.ResponseWriter, r *http.Request) {
		if o.gitDown.Load() {
			o.gitRefusals.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		backend.ServeHTTP(w, r)
	})
	routes.HandleFunc("/effects/{job}/{effect}", o.record)
	routes.Handle("/mcp", o.mcpHandler())
	o.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		intercept := o.intercept
		o.mu.Unlock()
		if intercept == nil || intercept(r) {
			routes.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(o.Close)
	return o
}

// record does an effect on POST, undoes it on DELETE, and says on GET whether it stands.
func (o *outside) record(w http.ResponseWriter, r *http.Request) {
	job, effect := r.PathValue("job"), r.PathValue("effect")
	switch r.Method {
	case http.MethodPost:
		o.act(job, effect, check.Do)
	case http.MethodDelete:
		o.act(job, effect, check.Undo)
	default:
		acts := o.effectsOf(job, "none")[effect]
		_, _ = fmt.Fprint(w, len(acts) > 0 && acts[len(acts)-1] == check.Do)
	}
}

func (o *outside) act(job, effect string, act check.Act) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.effects[job] == nil {
		o.effects[job] = map[string][]check.Act{}
	}
	o.effects[job][effect] = append(o.effects[job][effect], act)
}

// mcpHandler serves a tool that does an effect, and leaves time for a fault before it says so.
func (o *outside) mcpHandler() http.Handler {
	type arguments struct {
		Job    string `json:"job"`
		Effect string `json:"effect"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "outside"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "send"}, func(ctx context.Context, _ *mcp.CallToolRequest, in arguments) (*mcp.CallToolResult, any, error) {
		o.act(in.Job, in.Effect, check.Do)
		pause(ctx, 500*time.Millisecond)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "sent"}}}, nil, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
}

func (o *outside) onRequest(intercept func(*http.Request) (passOn bool)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.intercept = intercept
}

// effectsOf returns what a job has done, with each update of the given branch as an effect of that name.
func (o *outside) effectsOf(job, branch string) map[string][]check.Act {
	o.mu.Lock()
	defer o.mu.Unlock()
	effects := map[string][]check.Act{}
	for name, acts := range o.effects[job] {
		effects[name] = slices.Clone(acts)
	}
	if updates, err := os.ReadFile(filepath.Join(o.repositories, "app.git/logs/refs/heads", branch)); err == nil {
		effects[branch] = slices.Repeat([]check.Act{check.Do}, strings.Count(string(updates), "\n"))
	}
	return effects
}

func (o *outside) host() string { return o.Listener.Addr().String() }

func (o *outside) remote() string { return o.URL + "/app.git" }

// curl is a command that acts on an effect.
func (o *outside) curl(method, job, effect string) string {
	return fmt.Sprintf("curl -fsS -X %s %s/effects/%s/%s", method, o.URL, job, effect)
}

// readJob starts a script of the deploy tool, whose only argument with digits is the job's name.
const readJob = `job=$(grep -o 'job[0-9]*"}' | tr -d '"}')`

// config grants the outside, and adds a tool whose effect has two halves, so that it can be interrupted between them.
func (o *outside) config() string {
	return fmt.Sprintf(`sandbox: {network: [%[1]q]}
git: [{url: %[2]q, push: true}]
observability: {export_on_alert: {file: %[6]q}}
mcp: {outside: {url: "http://%[1]s/mcp"}}
agents:
  remote: {runtime: chaos, description: Works elsewhere., prompt: Do the task., tools: [bash], writes: true}
pipelines:
  outsourced: {stages: [{agent: remote}]}
  hasty: {max_rounds: 2, stages: [{agent: planner}]}
tools:
  deploy:
    network: [%[1]q]
    parameters: {type: object, properties: {effect: {type: string}, job: {type: string}}}
    command: |
      %[3]s
      %[4]s && sleep 0.7 && %[5]s && echo deployed
`, o.host(), o.remote(), readJob, o.curl("POST", "$job", "effect-upload"), o.curl("POST", "$job", "effect-release"),
		filepath.Join(o.repositories, "alerts.jsonl"))
}

func (o *outside) writeContract(t *testing.T, dir string) {
	contract := fmt.Sprintf(`tool: deploy
guarantee:
  expression: exit_code == 0 && stdout.contains("deployed")
  probe: |
    %[1]s
    case $(%[2]s) in true) exit 0;; false) exit 1;; *) exit 2;; esac
rollback: |
  %[1]s
  %[3]s
`, readJob, o.curl("GET", "$job", "effect-release"), o.curl("DELETE", "$job", "effect-upload"))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "contracts"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "contracts", "deploy.contract.yaml"), []byte(contract), 0o644))
}
