package desktop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/desktop/jsonrpc"
	"github.com/piharness/pi-harness/internal/desktop/tools"
	"github.com/piharness/pi-harness/internal/tools/contract"
	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

// callLimit ends a call whose helper hangs. It is above the longest timeout that a caller can ask for.
const callLimit = 2 * time.Minute

// caller is who a call comes from. Only Peer is established by the daemon.
type caller struct {
	Peer     string `json:"peer"`
	Agent    string `json:"agent,omitempty"`
	Priority int32  `json:"priority,omitempty"`
	Task     string `json:"task,omitempty"`
	CallID   string `json:"call_id,omitempty"`
}

// attempt is a call on its way through the daemon.
type attempt struct {
	caller
	policy.Call
	env tools.Env
	// number ties its lines in the audit log together.
	number int64
}

// call runs a tool if it may run, and records what happened either way.
func (d *daemon) call(ctx context.Context, from caller, method, params string, progress func(string)) (tool.Result, *jsonrpc.Error) {
	began := time.Now()
	a := &attempt{
		caller: from, Call: policy.Call{Agent: from.Agent, Tool: method}, number: d.audit.calls.Add(1),
		env: tools.Env{Browser: d.browser, Progress: progress},
	}
	err := d.check(a, params)
	var result tool.Result
	if err == nil {
		result, err = d.run(ctx, a)
	}
	failure := jsonrpc.AsError(ctx, err)
	d.lastCall.Store(&lastCall{Method: tool.Head(method, longestLogged), Time: began.UTC(), OK: err == nil})
	if err := d.audit.write(a.entry("ended", failure, time.Since(began))); err != nil {
		d.log.Error("a call is missing from the audit log", "error", err)
		if a.Effect == tool.EffectName(tool.Read) {
			return tool.Result{}, jsonrpc.AsError(ctx, err)
		}
	}
	return result, failure
}

func (d *daemon) check(a *attempt, params string) error {
	if _, known := d.tools.ByMethod[a.Tool]; !known {
		return jsonrpc.Errorf(jsonrpc.MethodNotFound, "Method not found")
	}
	entry := d.tools.Lookup(tools.Name(a.Tool))
	args, err := entry.Parse(params)
	if err != nil {
		return jsonrpc.Errorf(jsonrpc.InvalidParams, "%s", tool.Head(strings.Replace(err.Error(), entry.Name, a.Tool, 1), 1000))
	}
	a.Args, a.Effect = args, tool.EffectName(entry.Effect)
	if path, named := args["path"].(string); named {
		const longest = 4096
		if len(path) > longest {
			return jsonrpc.Errorf(jsonrpc.TooLarge, "a path is at most %d bytes", longest)
		}
		a.env.Place, err = tools.Resolve(d.Settings, path)
		if err != nil {
			return err
		}
		// Rules see one spelling of a path, however the caller wrote it.
		a.Path = filepath.ToSlash(a.env.Place.Path)
	}
	if why := d.policy.Check(&a.Call).Deny; why != "" {
		return jsonrpc.Errorf(jsonrpc.NotAllowed, "%s", why)
	}
	if wait := d.circuits.OpenFor(a.Tool); wait > 0 {
		return jsonrpc.Errorf(jsonrpc.BreakerOpen, "%s keeps failing, and is switched off for %s more", a.Tool, wait.Round(time.Second))
	}
	return nil
}

func (d *daemon) run(ctx context.Context, a *attempt) (result tool.Result, err error) {
	t := d.tools.ByMethod[a.Tool]
	if !t.Waits {
		release, err := d.slots.Acquire(ctx, a.Priority)
		if err != nil {
			return result, err
		}
		defer release()
	}
	// These come after the queue, so that they hold at the moment the call starts.
	if ctx.Err() != nil {
		return result, ctx.Err()
	}
	if t.Grant != "" && !d.Granted(t.Grant) {
		return result, jsonrpc.Errorf(jsonrpc.NotAllowed, "%s needs the user's grant: they can run `pi-harness desktop grant %s`", a.Tool, t.Grant)
	}
	terms := d.contracts.Find(&a.Call)
	if err := d.checkPreconditions(terms); err != nil {
		return result, err
	}
	if t.Acts {
		if err := d.audit.write(a.entry("started", nil, 0)); err != nil {
			return result, err
		}
	}

	limited, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	result, err = d.tools.Lookup(tools.Name(a.Tool)).Run(limited, &a.env, a.Args)
	if ctx.Err() == nil {
		var own *jsonrpc.Error
		d.circuits.Record(a.Tool, err != nil && !errors.As(err, &own))
		if err != nil && limited.Err() != nil {
			err = fmt.Errorf("%s did not finish within %s", a.Tool, callLimit)
		}
	}
	if err == nil && terms != nil {
		err = checkGuarantee(terms, &a.Call, result)
	}
	return result, err
}

func (d *daemon) checkPreconditions(terms *contract.Contract) error {
	if terms == nil {
		return nil
	}
	world := contract.World{Getenv: os.Getenv, Exists: func(name string) bool {
		_, err := os.Stat(filepath.Join(d.Home, name))
		return err == nil
	}}
	if broken := terms.Preconditions.Broken(world, terms.Preconditions.Observe(world)); len(broken) > 0 {
		return jsonrpc.Errorf(jsonrpc.NotAllowed, "the preconditions of the contract %s do not hold: %s", terms.Name, strings.Join(broken, "; "))
	}
	return nil
}

// checkGuarantee shows a contract a command's own output, and of any other tool its result as stdout.
func checkGuarantee(terms *contract.Contract, call *policy.Call, result tool.Result) error {
	command := struct {
		ExitCode       int `json:"exit_code"`
		Stdout, Stderr string
	}{Stdout: result.Output}
	_ = json.Unmarshal([]byte(result.Output), &command) // a result is a JSON object
	if err := terms.Verify(call, contract.Outcome{ExitCode: command.ExitCode, Stdout: command.Stdout, Stderr: command.Stderr}); err != nil {
		return jsonrpc.Errorf(jsonrpc.Failed, "the call ran, but the guarantee of the contract %s does not hold: %v", terms.Name, err)
	}
	return nil
}
