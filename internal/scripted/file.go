package scripted

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/segmentio/encoding/json"
	"go.yaml.in/yaml/v3"
)

// SessionHeader holds a request's cache key, which ends in its session's name. It tells a file's script which agent is asking.
const SessionHeader = "X-Scripted-Session"

var sessionsAgent = regexp.MustCompile(`:(.+)-\d+$`)

// Replies holds each agent's replies in order. Those under "" serve any other agent.
type Replies map[string][]Reply

// File is a script that reads its replies from a YAML file for each request, so that an edit applies at once.
func File(path string) Script {
	f := &file{path: path}
	return func(r *Request) Reply {
		replies, err := f.read()
		if err != nil {
			return HTTPError(http.StatusBadRequest, err.Error())
		}
		agent := r.Agent()
		if match := sessionsAgent.FindStringSubmatch(r.Header.Get(SessionHeader)); match != nil && agent != "summariser" {
			agent = match[1]
		}
		for _, name := range []string{agent, ""} {
			if list := replies[name]; list != nil {
				return nextOf(list, r)
			}
		}
		return HTTPError(http.StatusBadRequest, fmt.Sprintf("%s has no replies for the agent %q", path, agent))
	}
}

// nextOf goes by the ids of earlier calls, since a compaction drops replies from the conversation.
func nextOf(list []Reply, r *Request) Reply {
	place := 0
	for _, m := range r.Messages {
		if len(m.Calls) > 0 {
			_, _ = fmt.Sscanf(m.Calls[0].ID, callID, &place, new(int)) // Another model's call is just counted.
		}
		if m.Role == Assistant {
			place++
		}
	}
	reply := list[min(place, len(list)-1)]
	reply.Calls = slices.Clone(reply.Calls)
	for i := range reply.Calls {
		reply.Calls[i].ID = fmt.Sprintf(callID, place, i)
	}
	return reply
}

// ReadFile reads a list of replies, or a map from agents' names to such lists. A reply is its text, or a map in which
// `say` holds the text and each other key is a tool with its arguments.
func ReadFile(path string) (Replies, error) { return (&file{path: path}).read() }

// file is parsed again only when its text has changed.
type file struct {
	path    string
	mu      sync.Mutex
	text    []byte
	replies Replies
}

func (f *file) read() (Replies, error) {
	text, err := os.ReadFile(f.path)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.replies == nil || !bytes.Equal(text, f.text) {
		f.text = text
		f.replies, err = parseReplies(f.path, text)
	}
	return f.replies, err
}

func parseReplies(path string, text []byte) (_ Replies, err error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("%s is not valid YAML: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	if len(document.Content) == 0 {
		return nil, errors.New(path + " has no replies")
	}
	root := document.Content[0]
	pairs := root.Content
	if root.Kind != yaml.MappingNode {
		pairs = []*yaml.Node{{}, root}
	}
	replies := Replies{}
	for pair := range slices.Chunk(pairs, 2) {
		agent := pair[0].Value
		if replies[agent] != nil {
			return nil, fmt.Errorf("%s line %d: %s is listed twice", path, pair[0].Line, agent)
		}
		replies[agent], err = readReplies(resolved(pair[1]))
		if err != nil {
			return nil, fmt.Errorf("%s %w", path, err)
		}
	}
	return replies, nil
}

func resolved(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

func readReplies(list *yaml.Node) ([]Reply, error) {
	if list.Kind != yaml.SequenceNode || len(list.Content) == 0 {
		return nil, fmt.Errorf("line %d: expected a list of replies, each starting with a dash", list.Line)
	}
	replies := make([]Reply, len(list.Content))
	for i, item := range list.Content {
		var err error
		replies[i], err = readReply(resolved(item))
		if err != nil {
			return nil, err
		}
	}
	return replies, nil
}

func readReply(n *yaml.Node) (reply Reply, err error) {
	if n.Kind == yaml.ScalarNode {
		return Text(n.Value), nil
	}
	if n.Kind != yaml.MappingNode {
		return reply, fmt.Errorf("line %d: a reply is text, or a map of tools to their arguments", n.Line)
	}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0].Value, resolved(pair[1])
		if key == "say" && value.Kind == yaml.ScalarNode {
			reply.Text = value.Value
			continue
		}
		// A list is several calls of one tool.
		calls := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			calls = value.Content
		}
		for _, call := range calls {
			arguments := Args{}
			if resolved(call).Kind != yaml.MappingNode || call.Decode(&arguments) != nil {
				return reply, fmt.Errorf("line %d: the arguments of %s must be a map, as in `bash: {command: ls}`; quote text that has a colon", call.Line, key)
			}
			text, err := json.Marshal(arguments)
			if err != nil {
				return reply, fmt.Errorf("line %d: the arguments of %s are not JSON: %w", call.Line, key, err)
			}
			reply = reply.And(key, string(text))
		}
	}
	return reply, nil
}
