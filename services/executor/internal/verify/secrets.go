package verify

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/secret"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

const maxScannedForSecrets = 16 << 20

// leak is a credential in a changed file.
type leak struct {
	path, rule, value string
	line              int
	inTest            bool
}

// addedSecrets refuses a result that holds a credential which the starting tree does not. It never quotes one.
func (r rules) addedSecrets(ctx context.Context) ([]string, error) {
	var leaks []leak
	var olds []*snapshot.Entry
	news := make([]*snapshot.Entry, len(r.changes))
	for i, change := range r.changes {
		if isScanned(change.New) && !r.verification.Changes[i].Binary {
			news[i] = change.New
		}
	}
	err := snapshot.ReadAll(ctx, r.store, news, func(i int, content []byte) error {
		found := r.findLeaks(r.changes[i].Path, string(content), r.verification.Changes[i].Test)
		leaks = append(leaks, found...)
		if len(found) > 0 {
			olds = append(olds, r.changes[i].Old)
		}
		return nil
	})
	if err == nil {
		leaks, err = r.withoutKnown(ctx, leaks, olds)
	}
	if err != nil || len(leaks) == 0 {
		return nil, err
	}

	// Only what is left costs a look at the whole starting tree, from which a fixture may have been moved or copied.
	base := r.req.GetEnvironment().GetBaseSnapshot()
	text, err := snapshot.ReadFile(ctx, r.store, base, secret.AllowlistFile, maxScannedForSecrets)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, snapshot.ErrTooLarge) {
		return nil, err
	}
	allowed, unreadable := secret.ParseAllowlist(text)
	leaks = slices.DeleteFunc(leaks, func(l leak) bool { return allowed.AllowsPath(l.path) || allowed.AllowsValue(l.value) })
	all, err := snapshot.DiffContent(ctx, r.store, "", base)
	if err != nil {
		return nil, err
	}
	olds = olds[:0]
	for _, file := range all {
		olds = append(olds, file.New)
	}
	leaks, err = r.withoutKnown(ctx, leaks, olds)
	if err != nil {
		return nil, err
	}
	var found []string
	for _, l := range slices.CompactFunc(leaks, func(a, b leak) bool { return a.path == b.path && a.rule == b.rule }) {
		found = append(found, l.explain())
	}
	if len(found) > 0 && unreadable != nil {
		found = append(found, fmt.Sprintf("the starting tree's allowlist was not used: %v", unreadable))
	}
	return found, nil
}

func isScanned(entry *snapshot.Entry) bool {
	return entry != nil && entry.Kind == snapshot.File && entry.Size <= maxScannedForSecrets
}

func (r rules) findLeaks(path, text string, inTest bool) (leaks []leak) {
	for _, value := range r.secrets {
		if at := strings.Index(text, value); at >= 0 {
			leaks = append(leaks, leak{path: path, rule: "a configured or included secret", value: value, line: 1 + strings.Count(text[:at], "\n")})
		}
	}
	find := secret.Find
	if inTest { // An agent can write the mark, so it counts nowhere else.
		find = secret.FindUnmarked
	}
	line, counted := 1, 0
	for _, f := range find(text) {
		line, counted = line+strings.Count(text[counted:f.Start], "\n"), f.Start
		leaks = append(leaks, leak{path: path, rule: f.Rule, value: text[f.Start:f.End], line: line, inTest: inTest})
	}
	return leaks
}

// withoutKnown drops the leaks whose value is in one of the files.
func (r rules) withoutKnown(ctx context.Context, leaks []leak, files []*snapshot.Entry) ([]leak, error) {
	if len(leaks) == 0 {
		return nil, nil
	}
	known := map[string]bool{}
	files = slices.DeleteFunc(files, func(entry *snapshot.Entry) bool { return !isScanned(entry) })
	err := snapshot.ReadAll(ctx, r.store, files, func(_ int, content []byte) error {
		for _, l := range r.findLeaks("", string(content), false) {
			known[strings.Clone(l.value)] = true
		}
		return nil
	})
	return slices.DeleteFunc(leaks, func(l leak) bool { return known[l.value] }), err
}

func (l leak) explain() string {
	advice := "read it from the environment, or use a plain placeholder"
	if l.inTest {
		advice = "if you made it up for a test, put a " + secret.AllowMark + " comment on that line or above it; otherwise remove it"
	}
	return fmt.Sprintf("%s:%d adds what looks like a credential (%s): %s. The user can allow it in %s",
		snapshot.QuotePath(l.path), l.line, l.rule, advice, secret.AllowlistFile)
}
