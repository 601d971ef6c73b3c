// Package prompt builds what an executor tells an agent: its tools, its limits, and the repository's instructions,
// skills and map.
package prompt

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/skill"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/desktoptools"
	"github.com/piharness/pi-harness/services/executor/internal/hooks"
	"github.com/piharness/pi-harness/services/executor/internal/install"
	"github.com/piharness/pi-harness/services/executor/internal/instructions"
	"github.com/piharness/pi-harness/services/executor/internal/mcptools"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
	"github.com/piharness/pi-harness/services/executor/internal/repomap"
	"github.com/piharness/pi-harness/services/executor/internal/snapshotfs"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
	"github.com/piharness/pi-harness/services/executor/internal/toolset"
)

const (
	maxSkills   = 100
	maxWarnings = 10
)

var lockFiles = []string{
	"go.sum", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "uv.lock", "poetry.lock", "Pipfile.lock",
	"requirements.txt", "Cargo.lock", "Gemfile.lock", "composer.lock",
}

// description is what a snapshot says to an agent.
type description struct {
	history      string
	instructions instructions.Repository
	skills       string
	repoMap      string
	lockFiles    map[string]string
	// problems tells the user which of the repository's files for agents cannot be used.
	problems []string
}

// Builder is safe for concurrent use.
type Builder struct {
	replica *replica.Replica
	toolset *toolset.Set
	// skills are the operator's.
	skills       []skill.Skill
	descriptions *lru.Cache[snapshotKey, description]
}

type snapshotKey struct{ tenant, id string }

// New reads the operator's skills.
func New(r *replica.Replica, offered *toolset.Set) *Builder {
	b := &Builder{replica: r, toolset: offered}
	b.descriptions, _ = lru.New[snapshotKey, description](256) // fails only for a size below 1
	if dir := r.ConfigFolder("skills"); dir != "" {
		var err error
		b.skills, err = skill.Discover(os.DirFS(dir), ".")
		if err != nil {
			r.Log.Warn("some skills are left out", "folder", dir, "error", err)
		}
	}
	return b
}

// Describe returns the tools and instructions that a session starts with.
func (b *Builder) Describe(ctx context.Context, req *executorv1.DescribeRequest) (*executorv1.DescribeResponse, error) {
	tenant, listed := req.Caller.GetTenant(), req.Policy.GetTools()
	if _, err := b.toolset.Policy(req.Caller.GetAgent(), req.Policy, req.Environment.GetProtect()); err != nil {
		return nil, err
	}
	// The session's first call comes after a model's reply, which is time enough to fetch most trees.
	b.replica.Workspaces.Prepare(tenant, cmp.Or(req.Environment.GetBaseSnapshot(), req.Snapshot))
	current, err := b.described(ctx, tenant, req.Snapshot)
	if err != nil {
		return nil, b.replica.Status(ctx, err)
	}
	// Instructions and skills come from the starting tree, so that one agent cannot leave orders for its reviewer.
	described, err := b.described(ctx, tenant, cmp.Or(req.Environment.GetBaseSnapshot(), req.Snapshot))
	if err != nil {
		return nil, b.replica.Status(ctx, err)
	}
	response := &executorv1.DescribeResponse{
		Effects: map[string]harnessv1.Effect{}, LockFiles: current.lockFiles,
		ModelHooks: b.replica.Hooks.Has(hooks.BeforeModel, "") || b.replica.Hooks.Has(hooks.AfterModel, ""),
	}
	offer := func(all []*tools.Tool) {
		for _, t := range all {
			if !policy.Lists(listed, t.Name) {
				continue
			}
			response.Tools = append(response.Tools, t.Spec())
			if t.EffectOf == nil {
				response.Effects[t.Name] = t.Effect
			}
		}
	}
	builtin, parts := b.toolset.Builtin.All(), []string{b.replica.Workspaces.Rules(), limitsOf(req.Policy, req.Environment.GetProtect())}
	if req.Acp {
		// The agent has tools of its own, but its shell has no network.
		hasNetwork := len(b.replica.Harness.Sandbox.Network) > 0
		builtin = slices.DeleteFunc(slices.Clone(builtin), func(t *tools.Tool) bool { return tools.NamesPath(t.Name) || t.Name == tools.Bash && !hasNetwork })
		parts = append(parts, "The MCP server `harness` has the tools that these instructions name. Only its tools can ask for the network.")
	}
	offer(builtin)
	missing := func(warning string) {
		parts, response.Warnings = append(parts, warning+" Say so if you needed them."), append(response.Warnings, b.replica.Clean(warning))
	}
	servers := b.toolset.ListMCP(ctx, listed)
	if ctx.Err() != nil {
		return nil, b.replica.Status(ctx, ctx.Err())
	}
	direct, indirect := mcptools.Offer(servers.ByServer)
	offer(direct)
	if indirect != nil {
		response.Tools, response.Effects[tool.SearchName] = append(response.Tools, indirect...), tool.Read
	}
	parts = append(parts, servers.Advice...)
	for _, name := range servers.Down {
		missing(fmt.Sprintf("The MCP server %s cannot be reached, so its tools are missing.", name))
	}
	for _, problem := range described.problems {
		response.Warnings = append(response.Warnings, b.replica.Clean(problem))
	}
	// An agent has to name the desktop, since every session of one that lists * would wait for an absent one.
	if slices.ContainsFunc(listed, func(pattern string) bool { return strings.HasPrefix(pattern, desktoptools.Prefix) }) {
		if desktop, err := desktoptools.Reach(ctx, b.replica.Journal.Relay, req.Caller); err == nil {
			offer(desktop.All())
		} else if ctx.Err() != nil {
			return nil, b.replica.Status(ctx, err)
		} else {
			missing(fmt.Sprintf("The desktop tools are missing (%v).", err))
		}
	}
	parts = append(parts, described.history, described.instructions.Text)
	if policy.Lists(listed, "read") && !req.Acp {
		parts = append(parts, described.skills)
	}
	if (policy.Lists(listed, "ls") || policy.Lists(listed, "find")) && !req.Acp {
		parts = append(parts, described.repoMap)
	}
	response.Instructions = b.replica.Clean(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n"))
	return response, nil
}

// limitsOf tells an agent what it would otherwise learn by being denied.
func limitsOf(p *harnessv1.Policy, protect []string) string {
	var lines []string
	add := func(sentence string, items []string) {
		if len(items) > 0 {
			lines = append(lines, sentence+strings.Join(items, ", "))
		}
	}
	add("A call that changes one of these protected paths is undone: ", protect)
	add("You may change only these paths: ", p.GetWritePaths())
	add("You may run only plain commands that fit these patterns: ", p.GetCommands())
	return strings.Join(lines, "\n")
}

func (b *Builder) described(ctx context.Context, tenant, id string) (description, error) {
	key := snapshotKey{tenant, id}
	if cached, ok := b.descriptions.Get(key); ok {
		return cached, nil
	}
	found, err := b.describe(snapshotfs.New(ctx, snapshot.Cached(b.replica.Store(tenant)), id))
	if err == nil {
		b.descriptions.Add(key, found)
	}
	return found, err
}

func (b *Builder) describe(files *snapshotfs.FS) (description, error) {
	d := description{history: checkout.HistoryNote(files), instructions: instructions.Load(files), repoMap: repomap.Of(files), lockFiles: map[string]string{}}
	d.problems = d.instructions.Problems
	for _, name := range lockFiles {
		if info, err := fs.Stat(files, name); err == nil && !info.IsDir() {
			d.lockFiles[name] = fmt.Sprintf("%x", sha256.Sum256(install.Read(files, name)))
		}
	}
	own, problems := skill.Discover(files, skill.RepositoryDirs...)
	if problems != nil {
		for problem := range strings.Lines(problems.Error()) {
			d.problems = append(d.problems, "A skill is left out: "+strings.TrimSpace(problem)+".")
		}
	}
	if len(d.problems) > maxWarnings {
		d.problems = append(d.problems[:maxWarnings], fmt.Sprintf("There are %d more such problems.", len(d.problems)-maxWarnings))
	}
	var unlisted int
	d.skills, unlisted = listSkills(b.skills, own)
	if unlisted > 0 {
		d.problems = append(d.problems, fmt.Sprintf("Agents are told of %d skills, and not of the other %d.", maxSkills, unlisted))
	}
	return d, files.Err()
}

// listSkills puts the operator's first, so that a repository cannot stand in for one of them.
func listSkills(operator, repository []skill.Skill) (text string, unlisted int) {
	var lines []string
	seen := map[string]bool{}
	for i, found := range slices.Concat(operator, repository) {
		if i < len(operator) {
			found.Path = skill.OperatorPath + found.Path
		}
		if !seen[found.Name] && !found.Hidden {
			lines = append(lines, fmt.Sprintf("- %s (%s): %s", found.Name, found.Path, found.Description))
		}
		seen[found.Name] = true
	}
	if len(lines) == 0 {
		return "", 0
	}
	unlisted = max(0, len(lines)-maxSkills)
	return "Skills are instructions for particular jobs. When one fits your work, open its file with the read tool first. " +
		"Paths in it are relative to its folder.\n" + strings.Join(lines[:len(lines)-unlisted], "\n"), unlisted
}
