package model

import (
	"encoding/base64"
	"slices"
	"strconv"

	"github.com/segmentio/encoding/json"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// largestPiece bounds the room that a buffer holds in reserve.
const largestPiece = 32 << 10

// A buffer builds JSON in pieces, so that growing copies nothing.
type buffer struct {
	full [][]byte
	open []byte
}

func (w *buffer) pieces() [][]byte { return append(w.full, w.open) }

// reserve makes room for about n more bytes.
func (w *buffer) reserve(n int) {
	if cap(w.open)-len(w.open) < n && len(w.open) > 1 {
		w.startPiece(max(n, min(4*cap(w.open), largestPiece)))
	}
}

// startPiece moves the last byte into the new piece, where item looks for it.
func (w *buffer) startPiece(size int) {
	last := len(w.open) - 1
	w.full = append(w.full, w.open[:last])
	w.open = append(make([]byte, 0, size+8), w.open[last])
}

// without returns a buffer that lacks the last n bytes. Writing to it leaves w as it is.
func (w *buffer) without(n int) buffer {
	pieces := slices.Clone(w.pieces())
	for last := len(pieces) - 1; n > 0; last-- {
		cut := min(n, len(pieces[last]))
		pieces[last] = pieces[last][:len(pieces[last])-cut]
		n -= cut
	}
	return buffer{full: pieces}
}

func (w *buffer) raw(s string) *buffer {
	w.open = append(w.open, s...)
	return w
}

// item begins an element of the open list.
func (w *buffer) item(s string) *buffer {
	if w.open[len(w.open)-1] != '[' {
		w.raw(",")
	}
	return w.raw(s)
}

// str writes a JSON string. Bytes that are not UTF-8 become U+FFFD.
func (w *buffer) str(s string) *buffer {
	// Source code grows by about an eighth, and a few short fields follow.
	w.reserve(len(s) + len(s)/4 + 128)
	w.open = json.AppendEscape(w.open, s, 0)
	return w
}

func (w *buffer) int(n int64) *buffer {
	w.open = strconv.AppendInt(w.open, n, 10)
	return w
}

func (w *buffer) base64(data []byte) *buffer {
	w.reserve(base64.StdEncoding.EncodedLen(len(data)) + 128)
	w.open = base64.StdEncoding.AppendEncode(w.open, data)
	return w
}

func (w *buffer) dataURL(i image) *buffer {
	return w.raw(`"data:`).raw(i.mediaType).raw(`;base64,`).base64(i.data).raw(`"`)
}

// temperature is sent only when configured, since newer models refuse it.
func (w *buffer) temperature(s *harnessv1.ModelSettings) {
	if s.Temperature != nil {
		w.raw(`,"temperature":`).raw(strconv.FormatFloat(*s.Temperature, 'g', -1, 64))
	}
}
