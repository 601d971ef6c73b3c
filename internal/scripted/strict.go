package scripted

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"
	"unicode/utf8"
)

// check finds what a real provider would refuse.
func (r *Request) check() error {
	if r.Model == "" || len(r.Messages) == 0 {
		return errors.New("a model and at least one message are required")
	}
	if !utf8.Valid(r.Body) {
		return errors.New("the body is not valid UTF-8")
	}
	for i, name := range r.Tools {
		if !plain(r.tool(name).Name, 64) || slices.Contains(r.Tools[:i], name) {
			return fmt.Errorf("the tool name %q is invalid or repeated", name)
		}
	}
	return errors.Join(r.checkCalls(), r.checkSignatures())
}

func plain(s string, longest int) bool {
	return s != "" && len(s) <= longest && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
	})
}

func (r *Request) validID(id string) bool {
	switch r.API {
	case Gemini:
		return true
	case Chat:
		return id != "" && len(id) <= 40
	}
	return plain(id, 64)
}

func (r *Request) checkCalls() error {
	var open []string
	used := map[string]bool{}
	for _, m := range r.Messages {
		if m.Role == Tool {
			i := slices.Index(open, m.CallID)
			if i < 0 {
				return fmt.Errorf("message %d: the result for %q follows no open call", m.item, m.CallID)
			}
			open = slices.Delete(open, i, i+1)
			continue
		}
		if len(open) > 0 {
			break
		}
		if len(m.Calls) == 0 && m.Images == 0 && strings.TrimSpace(m.Text) == "" {
			return fmt.Errorf("message %d is empty", m.item)
		}
		for _, c := range m.Calls {
			if !r.validID(c.ID) || slices.Contains(open, c.ID) || used[c.ID] {
				return fmt.Errorf("message %d: the call id %q is invalid or repeated", m.item, c.ID)
			}
			if !plain(r.tool(c.Name).Name, 64) || !isObject(c.Arguments) {
				return fmt.Errorf("message %d: call %q needs a valid name and a JSON object as its arguments", m.item, c.ID)
			}
			open = append(open, c.ID)
			if r.API == Messages {
				used[c.ID] = true
			}
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("call %q has no result straight after it", open[0])
	}
	return nil
}

// A signer binds thinking to its model. In Anthropic's protocol it also binds it to the system prompt,
// the tools and all the messages before it.
type signer struct {
	request *Request
	prefix  hash.Hash
	hashed  int
}

// sign takes messages in order: position is how many come before the thinking.
func (s *signer) sign(position int, thinking string) string {
	r := s.request
	if s.prefix == nil {
		s.prefix = sha256.New()
		_, _ = fmt.Fprintln(s.prefix, r.Model)
		if r.API == Messages {
			_, _ = fmt.Fprintln(s.prefix, r.System, string(r.toolsJSON))
		}
	}
	// Content is hashed, not bytes, since a client may move its cache marks.
	for ; r.API == Messages && s.hashed < position; s.hashed++ {
		m := r.Messages[s.hashed]
		_, _ = fmt.Fprintln(s.prefix, m.Role, m.Text, m.Images, m.Calls, m.CallID, m.IsError, m.signature)
	}
	sum := sha256.Sum256(append(s.prefix.Sum(nil), thinking...))
	return hex.EncodeToString(sum[:16])
}

// signature is for thinking in the reply to r.
func (r *Request) signature(thinking string) string {
	return (&signer{request: r}).sign(len(r.Messages), thinking)
}

func (r *Request) checkSignatures() error {
	s := signer{request: r}
	for i, m := range r.Messages {
		if r.API == Gemini {
			// Gemini signs calls, and takes them back without the thinking.
			m.Thinking, m.signature = "", strings.TrimPrefix(m.signature, "skip_thought_signature_validator")
		}
		if r.API != Chat && m.Thinking+m.signature != "" && m.signature != s.sign(i, m.Thinking) {
			return fmt.Errorf("message %d: invalid signature in thinking block; it, or the conversation before it, has changed", m.item)
		}
	}
	return nil
}
