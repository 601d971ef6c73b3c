package checkout

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/git"
)

// refs are those of a repository that the agents get: the upstream, the default branch, and the tags on their history.
type refs struct {
	// branches maps full names to commits.
	branches map[string]string
	// remoteHeads maps refs/remotes/REMOTE/HEAD to the branch that it stands for.
	remoteHeads map[string]string
	// trunk is the default branch's commit, if there is one.
	trunk string
	// upstream is the starting branch's own row, if it has an upstream.
	upstream refRow
	tags     []refRow
}

type refRow struct {
	name, object, commit, target string
	// upstream is a local ref, which follows the ref merge of remote.
	upstream, remote, merge string
}

// listRefs returns the refs that match the patterns and lead to a commit.
func listRefs(ctx context.Context, repo repository, patterns ...string) (map[string]refRow, error) {
	const format = "--format=%(refname) %(objectname) %(objecttype) %(*objectname) %(*objecttype) %(symref) " +
		"%(upstream) %(upstream:remoteref) %(upstream:remotename)"
	output, err := repo.Run(ctx, append([]string{"for-each-ref", format}, patterns...)...)
	rows := map[string]refRow{}
	for line := range strings.SplitSeq(output, "\n") {
		if f := strings.SplitN(line, " ", 9); len(f) == 9 && cmp.Or(f[4], f[2]) == "commit" {
			rows[f[0]] = refRow{name: f[0], object: f[1], commit: cmp.Or(f[3], f[1]), target: f[5], upstream: f[6], merge: f[7], remote: f[8]}
		}
	}
	return rows, err
}

// findRefs chooses the refs for t. With t.hideLater, each branch stops where it parts from t's commit.
func (t *startingTree) findRefs(ctx context.Context, repo repository, cache string) (*refs, error) {
	r := &refs{branches: map[string]string{}, remoteHeads: map[string]string{}}
	if t.commit == "" {
		return r, nil
	}
	own := "refs/heads/" + t.branch
	rows, err := listRefs(ctx, repo, "refs/tags", own, "refs/heads/main", "refs/heads/master",
		"refs/remotes/*/HEAD", "refs/remotes/*/main", "refs/remotes/*/master")
	if err != nil {
		return nil, err
	}
	if t.onBranch {
		r.upstream = rows[own]
	}
	wanted := r.defaultBranches(rows)
	if r.upstream.upstream != "" {
		wanted = append(wanted, r.upstream.upstream)
	}
	if slices.ContainsFunc(wanted, func(name string) bool { return rows[name].commit == "" }) {
		more, err := listRefs(ctx, repo, wanted...)
		if err != nil {
			return nil, err
		}
		maps.Copy(rows, more)
	}
	for _, name := range wanted {
		commit := rows[name].commit
		if commit != "" && commit != t.commit && t.hideLater {
			commit, err = repo.Run(ctx, "merge-base", t.commit, commit)
			if err != nil && git.ExitCode(err) != 1 {
				return nil, err
			}
		}
		if commit != "" && name != own {
			r.branches[name], r.trunk = commit, cmp.Or(r.trunk, commit)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		if strings.HasPrefix(name, "refs/tags/") {
			r.tags = append(r.tags, rows[name])
		}
	}
	return r, r.dropUnreachableTags(ctx, repo, r.tips(t.commit), cache)
}

// defaultBranches names the default branch of origin and of the upstream's remote, and then the local one.
func (r *refs) defaultBranches(rows map[string]refRow) []string {
	usual := func(prefix string) string {
		for _, name := range []string{"main", "master"} {
			if rows[prefix+name].commit != "" {
				return name
			}
		}
		return ""
	}
	var names []string
	var local string
	for _, remote := range slices.Compact([]string{"origin", cmp.Or(r.upstream.remote, "origin")}) {
		prefix := "refs/remotes/" + remote + "/"
		branch, named := strings.CutPrefix(rows[prefix+"HEAD"].target, prefix)
		if named {
			r.remoteHeads[prefix+"HEAD"] = prefix + branch
		} else {
			branch = usual(prefix)
		}
		if branch != "" {
			names, local = append(names, prefix+branch), cmp.Or(local, branch)
		}
	}
	local = cmp.Or(local, usual("refs/heads/"))
	if local != "" {
		names = append(names, "refs/heads/"+local)
	}
	return names
}

// tips returns the commits whose history the agents get.
func (r *refs) tips(start string) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(slices.Collect(maps.Values(r.branches)), start))))
}

// taggedCommits remembers which tagged commits were in the history of some tips, so that the next import walks only
// the commits that have come or gone since.
type taggedCommits struct {
	Tips      []string
	Reachable map[string]bool
}

func (r *refs) dropUnreachableTags(ctx context.Context, repo repository, tips []string, cache string) error {
	if len(r.tags) == 0 {
		return nil
	}
	known := loadTaggedCommits(ctx, repo, cache, tips)
	var unknown []string
	for _, tag := range r.tags {
		if _, ok := known.Reachable[tag.commit]; !ok {
			unknown, known.Reachable[tag.commit] = append(unknown, tag.commit), true
		}
	}
	if err := known.mark(ctx, repo, unknown, tips, false); err != nil {
		return err
	}
	r.tags = slices.DeleteFunc(r.tags, func(tag refRow) bool { return !known.Reachable[tag.commit] })
	encoded, _ := json.Marshal(known) // It is plain data.
	return os.WriteFile(cache, encoded, 0o600)
}

// loadTaggedCommits starts afresh if the file is damaged, or if git has since removed the commits that it names.
func loadTaggedCommits(ctx context.Context, repo repository, file string, tips []string) taggedCommits {
	var known taggedCommits
	encoded, _ := os.ReadFile(file)
	if json.Unmarshal(encoded, &known) != nil || known.Reachable == nil || !slices.Equal(known.Tips, tips) &&
		(known.mark(ctx, repo, known.Tips, tips, false) != nil || known.mark(ctx, repo, tips, known.Tips, true) != nil) {
		known.Reachable = map[string]bool{}
	}
	known.Tips = tips
	return known
}

// mark sets the known commits that are in the history of from, and not in that of except.
func (known taggedCommits) mark(ctx context.Context, repo repository, from, except []string, reachable bool) error {
	if len(from) == 0 {
		return nil
	}
	commits, err := repo.Feed(ctx, revisionLines(from, except), "rev-list", "--stdin")
	for commit := range strings.FieldsSeq(commits) {
		if _, ok := known.Reachable[commit]; ok {
			known.Reachable[commit] = reachable
		}
	}
	return err
}

// revisionLines is input for the --stdin of rev-list and the --revs of pack-objects.
func revisionLines(from, except []string) string {
	var lines strings.Builder
	for _, id := range from {
		lines.WriteString(id + "\n")
	}
	for _, id := range except {
		lines.WriteString("^" + id + "\n")
	}
	return lines.String()
}

// packed returns the text of a packed-refs file.
func (r *refs) packed() (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(r.branches)) {
		text = fmt.Appendf(text, "%s %s\n", r.branches[name], name)
	}
	for _, tag := range r.tags {
		text = fmt.Appendf(text, "%s %s\n", tag.object, tag.name)
	}
	return text
}

// upstreamConfig makes @{upstream} work. The remote has no URL.
func (r *refs) upstreamConfig(branch string) []byte {
	u := r.upstream
	if r.branches[u.upstream] == "" {
		return nil
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	config := fmt.Appendf(nil, "[branch \"%s\"]\n\tremote = \"%s\"\n\tmerge = \"%s\"\n", quote(branch), quote(u.remote), quote(cmp.Or(u.merge, u.upstream)))
	if u.remote != "." {
		config = fmt.Appendf(config, "[remote \"%s\"]\n\tfetch = \"+%s:%s\"\n", quote(u.remote), quote(u.merge), quote(u.upstream))
	}
	return config
}
