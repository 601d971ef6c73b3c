package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/creack/pty"
)

// Trial is the outcome of one ordinary use of the sandbox. Its error ends with the remedy, if one is known.
type Trial struct {
	Name string
	Err  error
}

// selfTestFlag makes this program try one thing and exit, since no other program is sure to be installed.
const selfTestFlag = "--pi-harness-sandbox-self-test"

var selfTests = map[string]func() error{
	"listener": func() error {
		listener, err := net.Listen("tcp", "localhost:0")
		if err != nil {
			return err
		}
		_, err = net.Dial("tcp", listener.Addr().String())
		return err
	},
	"terminal": func() error {
		_, _, err := pty.Open()
		return err
	},
}

func runSelfTest(name string) (status int) {
	if test := selfTests[name]; test == nil {
		return 2
	} else if err := test(); err != nil {
		_, _ = fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// Examine runs a shell, git, a listener and a terminal in a Box that sees the toolchain and the paths in read.
func Examine(ctx context.Context, tier Tier, toolchain *Toolchain, read []string) ([]Trial, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	temporary, err := os.MkdirTemp("", "pi-harness-doctor")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(temporary) }()
	dir, err := filepath.EvalSymlinks(temporary)
	if err != nil {
		return nil, err
	}
	view := View{Read: append(append([]string{program}, read...), toolchain.View.Read...), Hidden: toolchain.View.Hidden}
	box, err := Start(ctx, Spec{Tier: tier, Dir: dir, View: view, Mounts: []Mount{{Source: dir, Target: dir}}})
	if err != nil {
		return nil, err
	}
	defer box.Close()
	env := []string{"PATH=" + toolchain.Env["PATH"], "HOME=" + dir, "TMPDIR=" + dir}
	var trials []Trial
	for _, trial := range []struct{ name, script string }{
		{"shell", "echo 'exit 0' > script && chmod +x script && ./script"},
		{"git", "git init -q && git add . && git -c user.name=doctor -c user.email=doctor@pi-harness.invalid commit -q --allow-empty -m trial"},
		{"listener", `"$0" ` + selfTestFlag + " listener"},
		{"terminal", `"$0" ` + selfTestFlag + " terminal"},
	} {
		var output bytes.Buffer
		result, err := box.Run(ctx, Command{Args: []string{"/bin/sh", "-c", trial.script, program}, Env: env, Output: &output, Timeout: trialTimeout})
		if err != nil {
			return nil, err
		}
		if !result.OK() {
			said := strings.TrimSpace(output.String() + result.Note)
			err = errors.New(strings.TrimSpace(fmt.Sprintf("failed with status %d: %s\n%s", result.ExitCode, said, thisHost.trialRemedy(trial.name, tier))))
		}
		trials = append(trials, Trial{trial.name, err})
	}
	return trials, nil
}

// host is what remedies depend on.
type host struct {
	system string
	// setting returns a file under /proc/sys, or "" if there is none.
	setting func(name string) string
}

var thisHost = host{runtime.GOOS, func(name string) string {
	text, _ := os.ReadFile("/proc/sys/" + name)
	return strings.TrimSpace(string(text))
}}

func (h host) trialRemedy(trial string, tier Tier) string {
	scope := h.setting("kernel/yama/ptrace_scope")
	switch {
	case tier == Landlock && (scope == "2" || scope == "3"):
		return "The sandbox has to read its commands' memory. Set the sysctl kernel.yama.ptrace_scope to 1."
	case trial == "git" && h.system == "darwin":
		return "Run `xcode-select --install`, or with Xcode `sudo xcodebuild -license accept`. If git cannot read a file, add its folder to sandbox.read."
	case trial == "git":
		return "Install git. If it cannot read a file, add its folder to sandbox.read."
	case trial == "listener":
		return "Tests that open a port will fail. Check that /etc/hosts names localhost, or set sandbox.shared_network to give commands this machine's network."
	case trial == "terminal":
		return "Tests that need a pseudo-terminal will fail. Check that /dev/ptmx exists and can be opened."
	}
	return "Check that the temporary folder and the data folder are on a disk that is not mounted noexec."
}

// appArmorProfile gives one program the right that Ubuntu withholds from all that have no profile.
const appArmorProfile = `abi <abi/4.0>,
profile pi-harness %q flags=(unconfined) { userns, }`

// tierRemedy says how to get a tier that does not work.
func (h host) tierRemedy(tier Tier) string {
	switch {
	case tier == Seatbelt:
		return "Seatbelt cannot start inside another sandbox. Run pi-harness from an ordinary terminal."
	case tier == Landlock:
		return "It needs Linux 5.13 or later, with landlock in the kernel's lsm= list."
	case h.setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
		program, _ := os.Executable()
		return "AppArmor restricts user namespaces. Save these two lines as /etc/apparmor.d/pi-harness, and run " +
			"`sudo apparmor_parser -r /etc/apparmor.d/pi-harness`:\n" + fmt.Sprintf(appArmorProfile, program)
	case h.setting("kernel/unprivileged_userns_clone") == "0":
		return "Set the sysctl kernel.unprivileged_userns_clone to 1."
	case h.setting("user/max_user_namespaces") == "0":
		return "Raise the sysctl user.max_user_namespaces above 0."
	}
	return "It needs Linux 5.12 or later and user namespaces, which containers forbid by default."
}
