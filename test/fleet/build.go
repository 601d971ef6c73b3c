package fleet

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

const module = "github.com/piharness/pi-harness"

// Build compiles the five binaries with the given build flags, and returns their folder.
// The folder is in the checkout and named by variant, so a later call links only what has changed.
func Build(variant string, flags ...string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", variant)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	// Leaving out debug information halves the time to link.
	args := append(append([]string{"build", "-ldflags=-w", "-o", dir + "/"}, flags...), "./cmd/pi-harness")
	for _, service := range Services {
		args = append(args, fmt.Sprintf("./services/%s/cmd/pi-harness-%[1]s", service))
	}
	build := exec.Command("go", args...)
	build.Dir, build.Env = root, append(os.Environ(), "GOWORK=off")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the binaries: %w\n%s", err, output)
	}
	return dir, nil
}

// Root returns the folder of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if text, _ := os.ReadFile(filepath.Join(dir, "go.mod")); strings.HasPrefix(string(text), "module "+module+"\n") {
			return dir, nil
		}
	}
	return "", fmt.Errorf("run this inside a checkout of %s", module)
}
