// Package desktop is the daemon through which agents work their user's own computer.
//
// A call comes from a socket (listen.go) or from a fleet (fleet.go), and either way takes the one path in call.go:
// it is checked, queued, written to the audit log and only then run. Nothing here needs Postgres or NATS.
package desktop

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/piharness/pi-harness/internal/desktop/browser"
	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/desktop/system"
	"github.com/piharness/pi-harness/internal/desktop/tools"
	"github.com/piharness/pi-harness/internal/tools/breaker"
	"github.com/piharness/pi-harness/internal/tools/contract"
	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/slots"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

type daemon struct {
	*settings.Settings
	log       *slog.Logger
	owner     string
	tools     *tools.Set
	policy    *policy.Policy
	contracts contract.Set
	circuits  breaker.Set[string]
	slots     *slots.Queue
	browser   *browser.Browser
	audit     *auditLog

	started     time.Time
	connections atomic.Int64
	lastCall    atomic.Pointer[lastCall]
	fleetState  atomic.Pointer[string]
}

// Socket returns where a daemon with these settings listens.
func Socket(s *settings.Settings) string { return cmp.Or(s.Socket, system.DefaultSocket(s.Dir)) }

// Run serves until ctx ends, and then cancels the calls in progress.
func Run(ctx context.Context, s *settings.Settings, log *slog.Logger) error {
	d, err := newDaemon(s, log)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	d.audit, err = openAuditLog(s.Path("audit.jsonl"))
	if err != nil {
		return err
	}
	defer d.audit.close()
	defer d.browser.Close()

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// The socket comes first, since it shows whether another daemon runs. Nothing is served until all are open.
	opened := make(chan struct{})
	open := sync.OnceFunc(func() { close(opened) })
	defer open()
	for _, listen := range []func() (serve func(context.Context), err error){d.openSocket, d.openTCP, d.openFleet} {
		serve, err := listen()
		if err != nil {
			stop()
			return err
		} else if serve != nil {
			running.Go(func() {
				<-opened
				serve(ctx)
			})
		}
	}
	open()
	log.Info("the desktop daemon is ready", "socket", Socket(s))
	<-ctx.Done()
	return nil
}

// newDaemon checks what the settings refer to, and changes nothing.
func newDaemon(s *settings.Settings, log *slog.Logger) (_ *daemon, err error) {
	d := &daemon{Settings: s, log: log, slots: slots.New(s.Slots), started: time.Now()}
	d.browser = &browser.Browser{Profile: s.Path("browser"), Command: func() ([]string, error) { return browserCommand(s) }}
	for _, own := range []string{".", s.Fleet.TokenFile, s.TCP.TokenFile, s.TCP.KeyFile} {
		if tools.Reachable(s, s.Path(own)) {
			return nil, fmt.Errorf("%s is inside a folder that agents may use: move it, or list narrower folders", s.Path(own))
		}
	}
	d.owner, err = system.Owner()
	if err != nil {
		return nil, err
	}
	d.tools, err = tools.New(s)
	if err != nil {
		return nil, err
	}
	for _, pattern := range slices.Concat(s.Tools, s.Fleet.Unattended) {
		if !d.namesTool(pattern) {
			return nil, fmt.Errorf("%s: %q names no tool: write it like file/read or browser/*", settings.FileName, pattern)
		}
	}
	agent := &harnessv1.Policy{Tools: s.Tools}
	for _, rule := range s.Deny {
		agent.Rules = append(agent.Rules, &harnessv1.Rule{When: rule.When, Action: "deny", Reason: rule.Reason})
	}
	d.policy, err = policy.New(agent, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: deny: %w", settings.FileName, err)
	}
	d.contracts, err = contract.Load(s.Path("contracts"))
	if err != nil {
		return nil, err
	}
	for _, c := range d.contracts {
		if d.namesTool(c.Tool) && c.Guarantee.Probe+c.Rollback+c.Preconditions.Command+c.Preconditions.Tree != "" {
			return nil, fmt.Errorf("the contract %s: a desktop runs no contract's scripts and has no tree, "+
				"so leave out probe, rollback, preconditions.command and preconditions.tree", c.Name)
		}
	}
	return d, nil
}

func (d *daemon) namesTool(pattern string) bool {
	for method := range d.tools.ByMethod {
		if policy.MatchName(pattern, method) {
			return true
		}
	}
	return false
}

func browserCommand(s *settings.Settings) (command []string, err error) {
	command = slices.Clone(s.Browser)
	if len(command) == 0 {
		found, err := system.FindBrowser()
		if err != nil {
			return nil, err
		}
		command = []string{found}
	}
	command[0], err = tools.Program(s, command[0])
	return command, err
}

// offered returns the tools that the settings list.
func (d *daemon) offered() (specs []*harnessv1.ToolSpec) {
	for _, t := range d.tools.All() {
		if policy.Lists(d.Tools, tools.Method(t.Name)) {
			specs = append(specs, t.Spec())
		}
	}
	return specs
}
