package api

import (
	"context"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/gitsource"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// takesLocalSources is for the operator's own admins: a local source names folders of the server's machine.
func (b *Backend) takesLocalSources(caller *harnessv1.Token) bool {
	return b.LocalSources && caller.GetRole() == access.Admin && caller.GetTenant() == access.DefaultTenant
}

func (t *tasks) checkSource(ctx context.Context, source *harnessv1.Source) error {
	if local := source.GetLocal(); local != nil {
		if !t.takesLocalSources(access.Caller(ctx)) {
			return refuse.Forbidden.Errorf("source.local is for admins of the default tenant, on a server that runs on their machine: leave it out")
		}
		lent := slices.Concat(local.GetLayers(), local.GetProducts(), local.GetInclude())
		if !filepath.IsAbs(local.GetPath()) && (local.GetPath() != "" || len(lent) > 0) {
			return refuse.Invalid.Errorf("source.local.path must be absolute")
		}
		for _, layer := range lent {
			if !filepath.IsLocal(layer) {
				return refuse.Invalid.Errorf("source.local names %.200q, which is not under source.local.path", layer)
			}
		}
	}
	git := source.GetGit()
	switch {
	case git == nil:
		return nil
	case source.GetSnapshot() != "":
		return refuse.Invalid.Errorf("source has both snapshot and git: give one")
	case strings.HasPrefix(git.GetRef(), "-"):
		return refuse.Invalid.Errorf("source.git.ref cannot begin with a dash")
	}
	if err := checkName("source.git.ref", git.GetRef()); err != nil {
		return err
	}
	if _, err := gitsource.Allow(t.Harness.Git, tenant(ctx), git.GetUrl(), git.GetPush()); err != nil {
		return refuse.Forbidden.Errorf("%v", err)
	}
	return nil
}

func snapshotHash(id string) ([]byte, error) {
	if snapshot.CheckID(id) != nil {
		return nil, refuse.Invalid.Errorf("source.snapshot is not a snapshot's id, which is 64 lowercase hex digits")
	}
	return hex.DecodeString(id)
}
