package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/shorten"
	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/policy"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// maxNamed bounds each list that goes back to a model.
const maxNamed = 100

// rules finds the violations that refuse a result even if its checks pass. The changes are in the order of
// verification.Changes.
type rules struct {
	store        snapshot.Store
	req          *executorv1.VerifyRequest
	verification *harnessv1.Verification
	changes      []snapshot.Change
	secrets      []string
}

func (r rules) violations(ctx context.Context) ([]string, error) {
	var all []string
	list := []func(context.Context) ([]string, error){r.missingArtifacts, r.conflictMarkers}
	if !r.req.GetWhole().GetEditsChecked() {
		list = append(slices.Insert(list, 0, r.forbiddenEdits), r.addedSecrets)
	}
	for _, rule := range list {
		found, err := rule(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return abridge(all), nil
}

func abridge(list []string) []string { return shorten.List(list, maxNamed) }

func (r rules) forbiddenEdits(ctx context.Context) (found []string, err error) {
	if len(r.changes) == 0 {
		return nil, nil
	}
	submodules, err := snapshot.Submodules(ctx, r.store, Base(r.req))
	for _, change := range r.changes {
		name := snapshot.QuotePath(change.Path)
		if glob, protected := policy.MatchPath(r.req.GetEnvironment().GetProtect(), change.Path); protected {
			found = append(found, fmt.Sprintf("%s is protected by %q and has changed: put it back as it was", name, glob))
		}
		for _, submodule := range submodules {
			if pathname.Within(change.Path, submodule.Path) {
				found = append(found, fmt.Sprintf("%s is in the submodule %s, where edits cannot be delivered: put it back as it was",
					name, snapshot.QuotePath(submodule.Path)))
			}
		}
	}
	return found, err
}

func (r rules) missingArtifacts(ctx context.Context) (found []string, err error) {
	for _, artifact := range r.req.Artifacts {
		name := path.Clean(artifact)
		if root := r.req.GetEnvironment().GetLocal().GetPath(); root != "" {
			name = strings.TrimPrefix(name, root+"/")
		}
		entry, err := snapshot.Lookup(ctx, r.store, r.verification.Snapshot, name)
		switch {
		case errors.Is(err, snapshot.ErrInvalid):
			found = append(found, fmt.Sprintf("the required artifact %s is not a path inside the workspace", artifact))
		case err != nil:
			return nil, err
		case entry != nil:
		case slices.ContainsFunc(r.verification.LeftBehind, func(left string) bool { return pathname.Within(name, path.Clean(left)) }):
			found = append(found, fmt.Sprintf("the required artifact %s is ignored by git, so it would not be delivered", artifact))
		default:
			found = append(found, fmt.Sprintf("the required artifact %s is missing", artifact))
		}
	}
	return found, nil
}

// conflictMarkers looks at every changed text file. A test may hold markers as data, unless it was itself in conflict
// or they are the ones that our merge writes.
func (r rules) conflictMarkers(ctx context.Context) (found []string, err error) {
	sides := make([]*snapshot.Entry, 2*len(r.changes))
	for i, change := range r.changes {
		if change.New.GetKind() == snapshot.File && !r.verification.Changes[i].Binary {
			sides[2*i], sides[2*i+1] = change.Old, change.New
		}
	}
	var before int
	err = snapshot.ReadAll(ctx, r.store, sides, func(i int, content []byte) error {
		change := r.verification.Changes[i/2]
		markers := []string{"<<<<<<< ", ">>>>>>> "}
		if change.Test && !slices.Contains(r.req.Conflicts, change.Path) {
			markers = []string{"<<<<<<< ours", ">>>>>>> theirs"}
		}
		if count := countLinesStarting(content, markers); i%2 == 0 {
			before = count
		} else if count > before {
			found = append(found, change.Path+" has conflict markers: resolve the conflict and remove them")
		}
		return nil
	})
	return found, err
}

func countLinesStarting(content []byte, prefixes []string) (count int) {
	for _, prefix := range prefixes {
		if count += bytes.Count(content, []byte("\n"+prefix)); bytes.HasPrefix(content, []byte(prefix)) {
			count++
		}
	}
	return count
}
