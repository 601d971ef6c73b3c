package pisession

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const timeLayout = "2006-01-02T15:04:05.000Z"

// entry is one line: the header, or a message.
type entry struct {
	Type      string   `json:"type"`
	Version   int      `json:"version,omitempty"`
	ID        string   `json:"id"`
	ParentID  *string  `json:"parentId"`
	Timestamp string   `json:"timestamp"`
	Cwd       string   `json:"cwd,omitempty"`
	Message   *Message `json:"message,omitempty"`
}

// file writes a session, which is a tree of messages. Pi goes on from the last one written.
type file struct {
	out *json.Encoder
	err error
	// path holds the ids of the messages from the root to the leaf.
	path      []string
	entries   int
	toolNames map[string]string
}

// newFile writes the header. The same name gives the same session id.
func newFile(out io.Writer, name, cwd string, began time.Time) *file {
	f := &file{out: json.NewEncoder(out), toolNames: map[string]string{}}
	f.out.SetEscapeHTML(false)
	sum := sha256.Sum256([]byte(name))
	id := fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
	f.line(entry{Type: "session", Version: 3, ID: id, Timestamp: began.UTC().Format(timeLayout), Cwd: cwd})
	return f
}

func (f *file) line(e entry) {
	if f.err == nil {
		f.err = f.out.Encode(e)
	}
}

// add appends a message at the leaf. An assistant's takes its usage from reply, which may be nil.
func (f *file) add(message *harnessv1.Message, reply *harnessv1.ModelReply, model string, at time.Time) {
	said := Message{Role: "user", Content: ContentOf(message.GetText(), message.GetImages())}
	switch message.GetRole() {
	case harnessv1.Role_ROLE_ASSISTANT:
		said = Assistant(&harnessv1.ModelReply{Message: message, Usage: reply.GetUsage(), StopReason: reply.GetStopReason()}, model)
		for _, use := range message.GetToolUses() {
			f.toolNames[use.GetId()] = use.GetName()
		}
	case harnessv1.Role_ROLE_TOOL:
		id := message.GetToolUseId()
		said.Role, said.ToolCallID, said.ToolName, said.IsError = "toolResult", id, f.toolNames[id], new(message.GetIsError())
	}
	said.Timestamp = at.UnixMilli()
	var parent *string
	if len(f.path) > 0 {
		parent = new(f.path[len(f.path)-1])
	}
	f.entries++
	id := fmt.Sprintf("%08x", f.entries)
	f.path = append(f.path, id)
	f.line(entry{Type: "message", ID: id, ParentID: parent, Timestamp: at.UTC().Format(timeLayout), Message: &said})
}

// Write writes a session that holds one conversation, for a Pi that runs in cwd.
func Write(out io.Writer, name, cwd, model string, conversation []*harnessv1.Message) error {
	now := time.Now()
	f := newFile(out, name, cwd, now)
	for _, message := range conversation {
		f.add(message, nil, model, now)
	}
	return f.err
}
