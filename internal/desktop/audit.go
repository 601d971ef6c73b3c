package desktop

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/piharness/pi-harness/internal/desktop/jsonrpc"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

const (
	// A log of this size becomes audit.jsonl.1, in place of the one before.
	auditLogSize  = 64 << 20
	longestLogged = 1000
)

type auditEntry struct {
	Time  time.Time `json:"time"`
	Event string    `json:"event"`
	Call  int64     `json:"call,omitempty"`
	caller
	Method       string         `json:"method,omitempty"`
	Params       map[string]any `json:"params,omitempty"`
	Path         string         `json:"path,omitempty"`
	Error        *jsonrpc.Error `json:"error,omitempty"`
	Milliseconds float64        `json:"ms,omitempty"`
}

// entry gives the size of what the caller wrote and not its text, which is often private.
func (a *attempt) entry(event string, failure *jsonrpc.Error, took time.Duration) auditEntry {
	params := make(map[string]any, len(a.Args))
	for name, value := range a.Args {
		text, isText := value.(string)
		switch {
		case name == "content" || name == "text" || name == "stdin" || name == "body":
			params[name+"_bytes"] = len(text)
		case isText:
			params[name] = tool.Head(text, longestLogged)
		default:
			if shown := fmt.Sprint(value); len(shown) > longestLogged {
				value = tool.Head(shown, longestLogged)
			}
			params[name] = value
		}
	}
	if failure != nil {
		failure = &jsonrpc.Error{Code: failure.Code, Message: tool.Head(failure.Message, longestLogged)}
	}
	return auditEntry{
		Event: event, Call: a.number, caller: a.caller, Method: tool.Head(a.Tool, longestLogged), Params: params, Path: a.Path,
		Error: failure, Milliseconds: float64(took.Microseconds()) / 1000,
	}
}

type auditLog struct {
	path  string
	calls atomic.Int64

	mu   sync.Mutex
	file *os.File
	size int64
}

func openAuditLog(path string) (*auditLog, error) {
	l := &auditLog{path: path}
	return l, l.open()
}

func (l *auditLog) open() (err error) {
	l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("open the audit log: %w", err)
	}
	info, err := l.file.Stat()
	if err == nil {
		l.size = info.Size()
	}
	return err
}

// write returns once the system has the line, so it survives the daemon's death.
func (l *auditLog) write(entry auditEntry) error {
	entry.Time = time.Now().UTC()
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size >= auditLogSize {
		_ = l.file.Close()
		_ = os.Rename(l.path, l.path+".1") // if this fails the log goes on growing
		if err := l.open(); err != nil {
			return err
		}
	}
	n, err := l.file.Write(append(line, '\n'))
	l.size += int64(n)
	if err != nil {
		return fmt.Errorf("calls are refused while the audit log cannot be written: %w", err)
	}
	return nil
}

func (l *auditLog) close() { _ = l.file.Close() }
