// Package gitsource decides which git repositories a tenant's tasks may start from and push to.
package gitsource

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

var (
	// What may follow an allowed URL: plain path segments, so that nothing can climb out of it or name another host.
	plainPath = lazyregexp.New(`^(/[\pL\pN_~+-][\pL\pN._~+-]*|/\.[\pL\pN][\pL\pN._-]*)*/?$`)
	// Servers take a repository's URL with or without these.
	gitEnding = lazyregexp.New(`(/?\.git)?/?$`)
)

// Allow returns the most specific of the operator's entries that covers url, or a refusal for the user.
func Allow(entries []config.GitRemote, tenant, url string, push bool) (config.GitRemote, error) {
	var best config.GitRemote
	for _, entry := range entries {
		if len(entry.URL) > len(best.URL) && covers(entry, tenant, url) {
			best = entry
		}
	}
	switch {
	case best.URL == "":
		return config.GitRemote{}, errors.New("this server does not allow that git source: the operator can list it under `git` in harness.yaml")
	case push && !best.Push:
		return config.GitRemote{}, fmt.Errorf("this server does not push to %s: the operator can set `push: true` for it under `git` in harness.yaml", url)
	}
	return best, nil
}

func covers(allowed config.GitRemote, tenant, url string) bool {
	if len(allowed.Tenants) > 0 && !slices.Contains(allowed.Tenants, tenant) {
		return false
	}
	root := strings.TrimSuffix(allowed.URL, "/")
	if gitEnding().ReplaceAllString(url, "") == gitEnding().ReplaceAllString(root, "") {
		return true
	}
	rest, ok := strings.CutPrefix(url, root)
	return ok && plainPath().MatchString(rest)
}
