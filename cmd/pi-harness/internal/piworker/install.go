package piworker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	piextension "github.com/piharness/pi-harness/clients/pi"
)

// The variables that name the programs, where PATH does not find the right ones.
const (
	PiVariable   = "PI_HARNESS_PI"
	NodeVariable = "PI_HARNESS_NODE"
)

const piPackage = "@earendil-works/pi-coding-agent"

// Installation is the pinned Pi, and a Node that can run it.
type Installation struct {
	node, script string
	// modules is the folder of Pi's own code and its dependencies.
	modules string
}

// Find looks for both. Its error says what to install.
func Find(ctx context.Context) (found Installation, err error) {
	err = found.findPi()
	if err == nil {
		err = found.findNode(ctx)
	}
	if err != nil {
		return found, fmt.Errorf("an agent with `runtime: pi` needs Pi %s and Node 22.19 or later: %w. Install Node, then run `npm install -g --ignore-scripts %s@%s`; %s and %s can name copies that are not on PATH",
			piextension.Version, err, piPackage, piextension.Version, PiVariable, NodeVariable)
	}
	return found, nil
}

func locate(variable, name string) (string, error) {
	name = cmp.Or(os.Getenv(variable), name)
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("there is no program %s", name)
	}
	path, err = filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func (i *Installation) findPi() (err error) {
	i.script, err = locate(PiVariable, "pi")
	if err != nil {
		return err
	}
	root := filepath.Join(i.script, "../../..")
	var manifest struct{ Name, Version string }
	if text, err := os.ReadFile(filepath.Join(root, "package.json")); err != nil || json.Unmarshal(text, &manifest) != nil || manifest.Name != piPackage {
		return fmt.Errorf("%s is not the command of npm's %s", i.script, piPackage)
	}
	if manifest.Version != piextension.Version {
		return fmt.Errorf("%s is Pi %s", i.script, manifest.Version)
	}
	i.modules = root
	if before, _, inModules := strings.Cut(root, "/node_modules/"); inModules {
		i.modules = filepath.Join(before, "node_modules")
	}
	return nil
}

func (i *Installation) findNode(ctx context.Context) (err error) {
	path, err := locate(NodeVariable, "node")
	if err != nil {
		return err
	}
	// Asking for its path gets past a version manager's shim, which would not run in Pi's empty environment.
	output, err := exec.CommandContext(ctx, path, "-p", "process.version + ' ' + process.execPath").Output()
	if err != nil {
		return fmt.Errorf("run %s: %w", path, err)
	}
	var version string
	version, i.node, _ = strings.Cut(strings.TrimSpace(string(output)), " ")
	var major, minor int
	if _, err := fmt.Sscanf(version, "v%d.%d", &major, &minor); err != nil || major < 22 || major == 22 && minor < 19 {
		return fmt.Errorf("%s is Node %s", path, version)
	}
	return nil
}
