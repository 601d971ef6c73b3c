package piworker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	piextension "github.com/piharness/pi-harness/clients/pi"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/pisession"
	"github.com/piharness/pi-harness/internal/core/history"
	"github.com/piharness/pi-harness/internal/files/tempdir"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// modelID is the one model that the extension registers.
	modelID = "session"
	// silenceLimit is generous: between requests Pi waits for nothing.
	silenceLimit = 2 * time.Minute
)

// errRestart marks a failure that a new Pi may get past.
var errRestart = errors.New("the Pi process stopped")

// request is one line from the extension.
type request struct {
	Kind      string
	System    string
	Messages  []pisession.Message
	ID        string
	Arguments json.RawMessage
}

// process is one running Pi, with a folder of its own.
type process struct {
	cmd               *exec.Cmd
	dir               string
	remove            func()
	requests, answers *os.File
	decoder           *json.Decoder
	stderr            bytes.Buffer
}

// start runs a Pi whose session is the conversation of the journal's last question.
func (i Installation) start(ctx context.Context, claim *harnessv1.Claim, journal *journal) (_ *process, err error) {
	p := &process{}
	defer func() {
		if err != nil {
			p.stop()
			err = fmt.Errorf("start Pi: %w", err)
		}
	}()
	p.dir, p.remove, err = tempdir.Make("pi")
	if err != nil {
		return nil, err
	}
	// Node grants access by real paths.
	p.dir, err = filepath.EvalSymlinks(p.dir)
	if err != nil {
		return nil, err
	}
	if err := p.writeFiles(claim, journal); err != nil {
		return nil, err
	}
	var piReads, piWrites *os.File
	defer func() { _, _ = piReads.Close(), piWrites.Close() }()
	piReads, p.answers, err = os.Pipe()
	if err != nil {
		return nil, err
	}
	p.requests, piWrites, err = os.Pipe()
	if err != nil {
		return nil, err
	}
	p.decoder = json.NewDecoder(p.requests)

	// Even if Pi did reach for a tool of its own, Node would let it start no program and touch no other file.
	cmd := exec.CommandContext(ctx, i.node, "--permission", "--allow-fs-read="+i.modules, "--allow-fs-read="+p.dir, "--allow-fs-write="+p.dir,
		i.script, "--mode", "rpc", "--offline", "--no-builtin-tools", "--no-extensions", "--no-approve", "--no-skills",
		"--no-context-files", "--no-prompt-templates", "--no-themes", "--agent-dir", p.path("agent"), "--session", p.path("session.jsonl"),
		"--extension", p.path("extension.ts"), "--model", pisession.Provider+"/"+modelID)
	cmd.Dir, cmd.Env = p.dir, []string{"HOME=" + p.dir, "TMPDIR=" + p.dir}
	cmd.ExtraFiles, cmd.Stderr = []*os.File{piReads, piWrites}, &p.stderr
	// Pi runs for as long as this is open, and so ends with the worker.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.cmd = cmd
	return p, nil
}

func (p *process) path(name string) string { return filepath.Join(p.dir, name) }

func (p *process) writeFiles(claim *harnessv1.Claim, journal *journal) error {
	var session bytes.Buffer
	if err := pisession.Write(&session, claim.GetTaskId()+"/"+claim.GetSession(), p.dir, modelID, journal.last.conversation); err != nil {
		return err
	}
	// Pi's own sizes, unless they would take most of a small window.
	quarter := journal.sent.Model.GetContextWindow() / 4
	settings := fmt.Appendf(nil, `{"steeringMode": "all", "cacheWarming": "off", "retry": {"enabled": false}, "images": {"autoResize": false},
		"compaction": {"reserveTokens": %d, "keepRecentTokens": %d}}`, min(16384, quarter), min(20000, quarter))
	return errors.Join(
		// Finding this keeps Pi from searching the folders above, which Node would refuse.
		os.MkdirAll(p.path(".pi/skills"), 0o700),
		os.WriteFile(p.path("session.jsonl"), session.Bytes(), 0o600),
		// Pi moves away any session that it finds next to its settings.
		os.Mkdir(p.path("agent"), 0o700),
		os.WriteFile(p.path("agent/settings.json"), settings, 0o600),
		os.WriteFile(p.path("extension.ts"), piextension.Source, 0o600),
	)
}

func (p *process) receive() (*request, error) {
	next := &request{}
	if err := errors.Join(p.requests.SetReadDeadline(time.Now().Add(silenceLimit)), p.decoder.Decode(next)); err != nil {
		return nil, p.broken(err)
	}
	return next, nil
}

func (p *process) send(answer any) error {
	if err := errors.Join(p.answers.SetWriteDeadline(time.Now().Add(silenceLimit)), json.NewEncoder(p.answers).Encode(answer)); err != nil {
		return p.broken(err)
	}
	return nil
}

func (p *process) broken(cause error) error {
	p.stop()
	return fmt.Errorf("%w (%s, %v) %s", errRestart, fmt.Sprint(cause), p.cmd.ProcessState, history.Clip(strings.TrimSpace(p.stderr.String()), 2000))
}

// stop may be called again. Pi holds nothing that is not in the journal, so it gets no warning.
func (p *process) stop() {
	if p.cmd != nil && p.cmd.ProcessState == nil {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	}
	_, _ = p.requests.Close(), p.answers.Close()
	if p.remove != nil {
		p.remove()
	}
}
