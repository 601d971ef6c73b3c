package contract

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
)

const unchanged = "unchanged"

var snapshotID = regexp.MustCompile(`^[0-9a-f]{64}$`)

// World is what preconditions look at.
type World struct {
	CallID   string
	Snapshot string
	Getenv   func(name string) string
	Exists   func(path string) bool
}

// Start is what recovery needs to know about the moment a call was claimed. It holds no variable's value.
type Start struct {
	Snapshot string            `json:"snapshot,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
}

// Observe records the world at a call's start.
func (p Preconditions) Observe(world World) Start {
	start := Start{Snapshot: world.Snapshot, Env: map[string]string{}}
	for _, name := range p.Env {
		sum := sha256.Sum256([]byte(world.CallID + "\x00" + world.Getenv(name)))
		start.Env[name] = hex.EncodeToString(sum[:])
	}
	return start
}

// Broken lists the preconditions that do not hold, apart from Command, which the caller runs.
func (p Preconditions) Broken(world World, start Start) []string {
	var broken []string
	now := p.Observe(world)
	for _, name := range p.Env {
		if world.Getenv(name) == "" {
			broken = append(broken, fmt.Sprintf("the variable %s is not set", name))
		} else if now.Env[name] != start.Env[name] {
			broken = append(broken, fmt.Sprintf("the variable %s has changed since the call started", name))
		}
	}
	for _, file := range p.Files {
		if !world.Exists(file) {
			broken = append(broken, fmt.Sprintf("the file %s is missing", file))
		}
	}
	want := p.Tree
	if want == unchanged {
		want = start.Snapshot
	}
	if p.Tree != "" && world.Snapshot != want {
		broken = append(broken, fmt.Sprintf("the tree is %.12s and not %.12s", world.Snapshot, want))
	}
	return broken
}
