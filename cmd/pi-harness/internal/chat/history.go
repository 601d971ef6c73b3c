package chat

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
)

const historyLength = 1000

// history holds what the user has typed. Its file has a JSON string a line, so that chats can add to it at once.
type history struct {
	file    string
	entries []string
	// back counts the entries between the one showing and draft, which is what was being typed.
	back  int
	draft string
}

func loadHistory(file string) *history {
	h := &history{file: file}
	text, _ := os.ReadFile(file) // No file is no history.
	for line := range strings.Lines(string(text)) {
		var entry string
		if json.Unmarshal([]byte(line), &entry) == nil {
			h.entries = append(h.entries, entry)
		}
	}
	h.entries = last(h.entries, historyLength)
	return h
}

func (h *history) add(entry string) error {
	h.back = 0
	if len(h.entries) > 0 && h.entries[len(h.entries)-1] == entry {
		return nil
	}
	h.entries = append(h.entries, entry)
	file, err := os.OpenFile(h.file, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(entry), file.Close())
}

// move goes back by so many entries from showing, and returns the text to show.
func (h *history) move(by int, showing string) string {
	if h.back == 0 {
		h.draft = showing
	}
	h.back = min(max(h.back+by, 0), len(h.entries))
	if h.back == 0 {
		return h.draft
	}
	return h.entries[len(h.entries)-h.back]
}
