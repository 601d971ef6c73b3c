package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
)

// app is what the commands of one command line share.
type app struct {
	stdin io.Reader
	// stdout is for exact bytes: JSON, a patch.
	stdout io.Writer
	// out is for a command's answer to a person, and notes for remarks along the way.
	out, notes *terminal.Printer
	json       bool

	parsed bool
	server *server
}

// printJSON writes one line. Messages take the form that they have in the REST API.
func (a *app) printJSON(value any) error { return writeJSON(a.stdout, value) }

// answer prints value under --json, and otherwise calls show.
func (a *app) answer(value any, show func()) error {
	if a.json {
		return a.printJSON(value)
	}
	show()
	return nil
}

// buffered runs show on an app that gathers its standard output into few writes.
func (a *app) buffered(show func(*app) error) error {
	buffer, quick := bufio.NewWriterSize(a.stdout, 64<<10), *a
	quick.stdout = buffer
	if !a.json {
		quick.out = a.out.Into(buffer, a.out.Width())
	}
	return cmp.Or(show(&quick), buffer.Flush())
}

func writeJSON(out io.Writer, value any) error {
	if message, ok := value.(proto.Message); ok {
		text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(message)
		if err != nil {
			return err
		}
		// Encoding it again drops the spaces that protojson adds at random.
		value = json.RawMessage(text)
	}
	encoder := json.NewEncoder(terminal.JSONWriter{Writer: out})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (a *app) close() {
	if a.server != nil {
		_ = a.server.Close()
	}
}
