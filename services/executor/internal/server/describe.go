package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/skill"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/desktoptools"
	"github.com/piharness/pi-harness/services/executor/internal/hooks"
	"github.com/piharness/pi-harness/services/executor/internal/mcptools"
	"github.com/piharness/pi-harness/services/executor/internal/snapshotfs"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

const (
	maxInstructions = 32 << 10
	maxSkills       = 100
)

var (
	instructionFiles = []string{"AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD"}
	lockFiles        = []string{
		"go.sum", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "uv.lock", "poetry.lock", "Pipfile.lock",
		"requirements.txt", "Cargo.lock", "Gemfile.lock", "composer.lock",
	}
)

// description is what a snapshot says to an agent.
type description struct {
	instructions string
	skills       string
	lockFiles    map[string]string
}

// Describe implements ExecutorService.
func (s *Server) Describe(ctx context.Context, req *executorv1.DescribeRequest) (*executorv1.DescribeResponse, error) {
	tenant, listed := req.Caller.GetTenant(), req.Policy.GetTools()
	if _, err := policy.New(req.Policy, s.rules, req.Environment.GetProtect()); err != nil {
		return nil, s.fatal("the policy of %s: %v", req.Caller.GetAgent(), err)
	}
	// The session's first call comes after a model's reply, which is time enough to fetch most trees.
	s.workspaces.Prepare(tenant, cmp.Or(req.Environment.GetBaseSnapshot(), req.Snapshot))
	described, err := s.descriptions.get(tenant, req.Snapshot, func() (description, error) {
		return s.describe(snapshotfs.New(ctx, s.store(tenant), req.Snapshot))
	})
	if err != nil {
		return nil, s.toStatus(ctx, err)
	}
	response := &executorv1.DescribeResponse{
		Effects: map[string]harnessv1.Effect{}, LockFiles: described.lockFiles,
		ModelHooks: s.hooks.Has(hooks.BeforeModel, "") || s.hooks.Has(hooks.AfterModel, ""),
	}
	offer := func(registry *tools.Registry) {
		for _, t := range registry.All() {
			if !policy.Lists(listed, t.Name) {
				continue
			}
			response.Tools = append(response.Tools, t.Spec())
			if t.EffectOf == nil {
				response.Effects[t.Name] = t.Effect
			}
		}
	}
	offer(s.tools)
	parts := []string{s.workspaces.Rules(), limitsOf(req.Policy, req.Environment.GetProtect())}
	missing := func(warning string) {
		parts, response.Warnings = append(parts, warning+" Say so if you needed them."), append(response.Warnings, s.clean(warning))
	}
	for _, server := range s.mcp {
		if !slices.ContainsFunc(listed, func(pattern string) bool { return mayMatch(pattern, server.Prefix) }) {
			continue
		}
		if offered, err := s.mcpTools(ctx, server); err == nil {
			offer(offered)
		} else if ctx.Err() != nil {
			return nil, s.toStatus(ctx, err)
		} else {
			missing(fmt.Sprintf("The MCP server %s cannot be reached, so its tools are missing.", server.Name))
		}
	}
	// An agent has to name the desktop, since every session of one that lists * would wait for an absent one.
	if slices.ContainsFunc(listed, func(pattern string) bool { return strings.HasPrefix(pattern, desktoptools.Prefix) }) {
		if desktop, err := desktoptools.Reach(ctx, s.Journal.Relay, req.Caller); err == nil {
			offer(&desktop.Registry)
		} else if ctx.Err() != nil {
			return nil, s.toStatus(ctx, err)
		} else {
			missing(fmt.Sprintf("The desktop tools are missing (%v).", err))
		}
	}
	if parts = append(parts, described.instructions); policy.Lists(listed, "read") {
		parts = append(parts, described.skills)
	}
	response.Instructions = s.clean(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n"))
	return response, nil
}

// mayMatch reports whether a pattern could match some name with this prefix.
func mayMatch(pattern, prefix string) bool {
	fixed, _, wild := strings.Cut(pattern, "*")
	return strings.HasPrefix(fixed, prefix) || wild && strings.HasPrefix(prefix, fixed)
}

// mcpTools connects behind a breaker, so that a server that is down does not make every call wait for it.
func (s *Server) mcpTools(ctx context.Context, server *mcptools.Server) (*tools.Registry, error) {
	key := circuit{name: server.Prefix}
	if wait := s.circuits.OpenFor(key); wait > 0 {
		return nil, fmt.Errorf("the MCP server %s keeps failing, and is switched off for %s more", server.Name, wait.Round(time.Second))
	}
	offered, err := server.Tools(ctx)
	if ctx.Err() == nil {
		if s.circuits.Record(key, err != nil); err != nil {
			s.Log.Warn("an MCP server is unavailable", "error", s.clean(err.Error()))
		}
	}
	return offered, err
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

func (s *Server) describe(files *snapshotfs.FS) (description, error) {
	d := description{lockFiles: map[string]string{}}
	for _, name := range instructionFiles {
		var head strings.Builder
		if found, err := copyFile(files, name, &head, maxInstructions+1); err != nil {
			return d, err
		} else if !found {
			continue
		}
		text := strings.ReplaceAll(strings.TrimPrefix(tool.Head(head.String(), maxInstructions), "\ufeff"), "\r\n", "\n")
		if head.Len() > maxInstructions {
			text = tool.WithNotes(text, "The file goes on: read the rest.")
		}
		d.instructions = fmt.Sprintf("The repository's own instructions, from %s:\n\n%s", name, strings.TrimSpace(text))
		break
	}
	for _, name := range lockFiles {
		hash := sha256.New()
		if found, err := copyFile(files, name, hash, 64<<20); err != nil {
			return d, err
		} else if found {
			d.lockFiles[name] = fmt.Sprintf("%x", hash.Sum(nil))
		}
	}
	own, problems := skill.Discover(files, skill.RepositoryDirs...)
	if problems != nil && files.Err() == nil {
		s.Log.Warn("some of a repository's skills are left out", "error", problems)
	}
	d.skills = listSkills(s.skills, own)
	return d, files.Err()
}

func copyFile(files fs.FS, name string, to io.Writer, limit int64) (found bool, err error) {
	file, err := files.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || info.IsDir() {
		return false, err
	}
	_, err = io.Copy(to, io.LimitReader(file, limit))
	return true, err
}

// listSkills puts the operator's first, so that a repository cannot stand in for one of them.
func listSkills(operator, repository []skill.Skill) string {
	var lines []string
	seen := map[string]bool{}
	for i, found := range slices.Concat(operator, repository) {
		if i < len(operator) {
			found.Path = skill.OperatorPath + found.Path
		}
		if !seen[found.Name] && !found.Hidden && len(lines) < maxSkills {
			lines = append(lines, fmt.Sprintf("- %s (%s): %s", found.Name, found.Path, found.Description))
		}
		seen[found.Name] = true
	}
	if len(lines) == 0 {
		return ""
	}
	return "Skills are instructions for particular jobs. When one fits your work, open its file with the read tool first. " +
		"Paths in it are relative to its folder.\n" + strings.Join(lines, "\n")
}
