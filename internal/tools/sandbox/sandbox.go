// Package sandbox runs untrusted commands so that they see only what a Spec grants and leave no process behind.
//
// A Box is served by a keeper: this same program, started again, which sets the confinement up once and then forks
// each command from a confined thread. A keeper runs one command at a time and adopts its orphans, so all of its
// descendants belong to that command. It kills them when the command ends, and when its owner goes away. A Pool lets a
// keeper serve one Box after another.
package sandbox

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

// Tier is a way of confining commands.
type Tier string

// The tiers. None confines nothing, and is used only when asked for by name.
const (
	Namespaces Tier = "namespaces"
	Landlock   Tier = "landlock"
	Seatbelt   Tier = "seatbelt"
	None       Tier = "none"
)

// keeperName is the argv[0] by which a keeper knows itself.
const keeperName = "pi-harness-sandbox"

// A keeper does its work here and exits. That spares it the initialization of most of the program's packages, which
// takes longer than all its own setting up. It also holds the main goroutine on the main thread, so that no confined
// thread is the one that /proc/self describes.
//
// The package must have no other init function: in a keeper it might never run.
func init() {
	if len(os.Args) == 3 && os.Args[1] == selfTestFlag {
		os.Exit(runSelfTest(os.Args[2]))
	}
	if len(os.Args) == 1 && os.Args[0] == keeperName {
		failed := make(chan error)
		go func() { failed <- keep() }()
		if <-failed != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// UnavailableError says why commands are refused.
type UnavailableError struct{ Reason string }

func (e *UnavailableError) Error() string { return e.Reason }

// Support says whether a tier works on this host, and what it enforces.
type Support struct {
	Tier Tier
	// Err is nil if a command ran in the tier.
	Err      error
	Enforces []string
	// Remedy says how to make the tier work, if it does not.
	Remedy string
}

var enforces = map[Tier][]string{
	Namespaces: {
		"files: the workspace and scratch space, with system folders and toolchains read-only",
		"network: a private loopback, and granted hosts through a proxy",
		"processes: private, without capabilities, killed with the call",
		"limits: time, CPU, memory, processes, output and disk",
	},
	Landlock: {
		"files: the workspace and scratch space, with system folders and toolchains read-only",
		"network: a private loopback, and granted hosts through a proxy",
		"processes: cannot signal or trace others, without capabilities, killed with the call",
		"limits: time, CPU, memory, processes, output and disk",
	},
	Seatbelt: {
		"files: the workspace and scratch space, with system folders and toolchains read-only",
		"network: this machine's loopback, less the ports already in use, and granted hosts through a proxy",
		"processes: cannot signal others; killed with the call unless they detach",
		"limits: time, processes, output and disk",
	},
}

const trialTimeout = time.Minute

// trials remembers, for each tier, whether a command ran in it.
var trials sync.Map

func try(tier Tier) error {
	trial, _ := trials.LoadOrStore(tier, sync.OnceValue(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
		defer cancel()
		box, err := Start(ctx, Spec{Tier: tier, Dir: "/", View: SystemView()})
		if err != nil {
			return err
		}
		defer box.Close()
		result, err := box.Run(ctx, Command{Args: []string{"/bin/sh", "-c", ":"}})
		if err == nil && !result.OK() {
			err = fmt.Errorf("a trial command ended with status %d. %s", result.ExitCode, result.Note)
		}
		return err
	}))
	return trial.(func() error)()
}

// Probe tries each tier of this operating system, best first.
func Probe() []Support {
	var all []Support
	for _, tier := range platformTiers {
		support := Support{Tier: tier, Err: try(tier), Enforces: enforces[tier]}
		if support.Err != nil {
			support.Remedy = thisHost.tierRemedy(tier)
		}
		all = append(all, support)
	}
	return all
}

// Choose resolves the setting sandbox.tier. It returns an *UnavailableError if commands must be refused.
func Choose(setting string) (Tier, error) {
	candidates := platformTiers
	switch tier := Tier(setting); tier {
	case None:
		return None, nil
	case Namespaces, Landlock, Seatbelt:
		candidates = []Tier{tier}
	case "", "auto":
	default:
		return "", fmt.Errorf("sandbox.tier is %q; use auto, namespaces, landlock, seatbelt or none", setting)
	}
	var reasons []string
	for _, tier := range candidates {
		err := try(tier)
		if err == nil {
			return tier, nil
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", tier, err))
	}
	return "", &UnavailableError{fmt.Sprintf("Commands are refused because no sandbox works on this host (%s). "+
		"Run `pi-harness doctor`, or set sandbox.tier to none to run them unconfined.", strings.Join(reasons, "; "))}
}
