//go:build unix

package tools

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/files/tempdir"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
)

// Sandbox names the way in which commands are confined here, or says why they are refused.
func Sandbox() (string, error) {
	tier, err := sandbox.Choose("auto")
	if err != nil {
		// The rest of its message is advice for a server.
		cause, _, _ := strings.Cut(err.Error(), ". Run `")
		return "", notAllowed("%s", cause)
	}
	return string(tier), nil
}

func (j *job) run(ctx context.Context, s *settings.Settings) error {
	tier, err := Sandbox()
	if err != nil {
		return err
	}
	scratch, remove, err := tempdir.Make("scratch")
	if err == nil {
		defer remove()
		scratch, err = filepath.EvalSymlinks(scratch)
	}
	if err != nil {
		return fmt.Errorf("make a scratch folder: %w", err)
	}
	view := sandbox.SystemView()
	view.Hidden = append(view.Hidden, s.Dir)
	for _, folder := range s.Folders {
		view.Hidden = append(view.Hidden, s.Expand(folder))
	}
	box, err := sandbox.Start(ctx, sandbox.Spec{
		Tier: sandbox.Tier(tier), Dir: scratch, View: view, Mounts: []sandbox.Mount{{Source: scratch, Target: scratch}},
		Limits: sandbox.Limits{Memory: 2 << 30, Processes: 256, Output: 64 << 20, Disk: 1 << 30},
	})
	if err != nil {
		return err
	}
	defer box.Close()
	env := []string{"HOME=" + scratch, "TMPDIR=" + scratch, "LANG=C.UTF-8", "PATH=/usr/local/bin:/usr/bin:/bin"}
	ended, err := box.Run(ctx, sandbox.Command{
		Args: j.args, Env: env, Stdin: strings.NewReader(j.stdin), Output: &j.stdout, Stderr: &j.stderr, Timeout: j.timeout,
	})
	j.exitCode, j.note = ended.ExitCode, ended.Note
	return err
}
