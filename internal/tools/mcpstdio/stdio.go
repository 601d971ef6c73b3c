// Package mcpstdio is an MCP client's transport to a server's process. Unlike the library's, it ends that process with
// this one, and passes over what else the server prints.
package mcpstdio

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/semaphore"

	"github.com/piharness/pi-harness/internal/tools/hostcmd"
)

// stopPatience is how long a server gets to end once its input has, and again after SIGTERM.
const stopPatience = 5 * time.Second

// Transport starts a command from hostcmd.New when it is connected.
func Transport(command *exec.Cmd) mcp.Transport { return &stdio{command: command} }

type stdio struct {
	command *exec.Cmd
	input   io.WriteCloser
	writing *semaphore.Weighted
	lines   *bufio.Scanner
	// batch holds the messages of the last line that have not been read.
	batch []json.RawMessage
	close func() error
}

func (s *stdio) Connect(context.Context) (_ mcp.Connection, err error) {
	s.input, err = s.command.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := s.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	wait, err := hostcmd.Start(s.command)
	if err != nil {
		return nil, err
	}
	s.writing, s.lines = semaphore.NewWeighted(1), bufio.NewScanner(output)
	s.lines.Buffer(make([]byte, 64<<10), mcp.DefaultMaxLineLength)
	s.close = sync.OnceValue(func() error {
		_ = s.input.Close()
		defer time.AfterFunc(stopPatience, func() { _ = s.command.Process.Signal(syscall.SIGTERM) }).Stop()
		defer time.AfterFunc(2*stopPatience, func() { _ = s.command.Process.Kill() }).Stop()
		return wait()
	})
	return s, nil
}

func (s *stdio) Close() error      { return s.close() }
func (s *stdio) SessionID() string { return "" }

func (s *stdio) Write(ctx context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	if err := s.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.writing.Release(1)
	_, err = s.input.Write(append(line, '\n'))
	return err
}

func (s *stdio) Read(context.Context) (jsonrpc.Message, error) {
	for len(s.batch) == 0 {
		if !s.lines.Scan() {
			return nil, cmp.Or(s.lines.Err(), io.EOF)
		}
		// Servers print banners and logs between their messages, and a message may follow one on the same line.
		line := bytes.TrimSpace(s.lines.Bytes())
		if bytes.HasPrefix(line, []byte("[")) && json.Unmarshal(line, &s.batch) == nil {
			s.batch = slices.DeleteFunc(s.batch, func(item json.RawMessage) bool { return !bytes.Contains(item, marker) })
			continue
		}
		s.batch = nil
		start := bytes.IndexByte(line, '{')
		if start < 0 {
			continue
		}
		message, err := jsonrpc.DecodeMessage(line[start:])
		switch {
		// A log line that quotes a request must not be taken for one.
		case err == nil && (start == 0 || isReply(message)):
			return message, nil
		case err != nil && start == 0 && bytes.Contains(line[:min(len(line), 40)], marker):
			return nil, fmt.Errorf("it sent a damaged message: %w", err)
		}
	}
	next := s.batch[0]
	s.batch = s.batch[1:]
	return jsonrpc.DecodeMessage(next)
}

var marker = []byte(`"jsonrpc"`)

func isReply(message jsonrpc.Message) bool {
	_, ok := message.(*jsonrpc.Response)
	return ok
}
