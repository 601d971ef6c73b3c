package model

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/segmentio/encoding/json"
)

const maxEventBytes = 16 << 20

var (
	errNotEvents = errors.New("not an event stream")
	errHugeEvent = errors.New("an event is larger than 16 MiB")

	lineBuffers = sync.Pool{New: func() any { return new([8 << 10]byte) }}
)

// readEvents gives handle the data of each server-sent event until it reports the last or the stream ends.
// The data is valid only during the call. Event names are ignored, since every payload names its own type.
// A body that is one JSON value counts as one event.
func readEvents(r io.Reader, handle func(data []byte) (last bool, err error)) error {
	scratch := lineBuffers.Get().(*[8 << 10]byte)
	defer lineBuffers.Put(scratch)
	lines := bufio.NewScanner(r)
	lines.Buffer(scratch[:], maxEventBytes)

	var data, other []byte
	events := false
	for lines.Scan() {
		line := bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF"))
		field, value, _ := bytes.Cut(line, []byte(":"))
		switch string(field) {
		// llama.cpp reports errors in a field of their own.
		case "error":
			return parseError(0, value)
		case "data":
			events = true
			if len(data) > 0 {
				data = append(data, '\n')
			}
			data = append(data, bytes.TrimSpace(value)...)
		case "event", "id", "retry":
		case "":
			if len(line) == 0 && len(data) > 0 {
				if last, err := handle(data); last || err != nil {
					return err
				}
				data = data[:0]
			}
		default:
			other = append(other, line...)
		}
		if len(data)+len(other) > maxEventBytes {
			return errHugeEvent
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	if !events && len(other) > 0 && !bytes.HasPrefix([]byte("event"), other) && !bytes.HasPrefix([]byte("data"), other) {
		if !json.Valid(other) {
			return errNotEvents
		}
		if other[0] == '[' {
			return parseError(0, other)
		}
		data = other
	} else if len(data) == 0 && json.Valid(other) {
		// Gemini ends a stream with a bare error.
		return parseError(0, other)
	}
	if len(data) == 0 {
		return nil
	}
	_, err := handle(data)
	return err
}
