package scripted

import (
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"
)

// A stream writes server-sent events: one by one if it has a pace, and otherwise in a single write.
type stream struct {
	writer  http.ResponseWriter
	request *Request
	pace    time.Duration
	pending []byte
}

func (s *stream) data(payload []byte) {
	s.pending = append(append(append(s.pending, "data: "...), payload...), "\n\n"...)
	if s.pace > 0 {
		_, _ = s.writer.Write(s.pending)
		s.pending = s.pending[:0]
		_ = http.NewResponseController(s.writer).Flush()
		s.request.wait(s.pace)
	}
}

func (s *stream) event(name string, payload object) {
	payload["type"] = name
	s.pending = append(s.pending, "event: "+name+"\n"...)
	s.data(encode(payload))
}

// broken ends a reply that is to have no proper end, and reports whether it was one.
func (s *stream) broken(reply Reply) bool {
	if reply.Error != "" {
		s.event("error", reply.errorBody())
	}
	return reply.Cut || reply.Error != ""
}

func (s *stream) end() {
	if s.pace == 0 {
		s.writer.Header().Set("Content-Length", strconv.Itoa(len(s.pending)))
		_, _ = s.writer.Write(s.pending)
	}
}

// pieces splits text between characters. Even a fast reply comes in two, so that clients have to join them.
func (s *stream) pieces(text string) (pieces []string) {
	size := (len(text) + 1) / 2
	if s.pace > 0 {
		size = 16
	}
	for text != "" {
		n := min(size, len(text))
		for n < len(text) && !utf8.RuneStart(text[n]) {
			n++
		}
		pieces, text = append(pieces, text[:n]), text[n:]
	}
	return pieces
}
