// Package gocache lets the go command read a user's build cache and write only to its own. It is a GOCACHEPROG,
// which Go 1.24 and later start, and so works in every tier and costs nothing for the size of the cache.
//
// An overlay would not do: Go touches each entry that it uses, which would copy the entry.
package gocache

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// Program is the name under which any binary that imports this package acts as the cache.
const Program = "pi-harness-gocache"

// LentVariable names the folder to read from. GOCACHE names the one to write to.
const LentVariable = "PI_HARNESS_LENT_GOCACHE"

// Serving from init spares each go command the initialization of the rest of the program.
func init() {
	if len(os.Args) == 0 || filepath.Base(os.Args[0]) != Program {
		return
	}
	if err := serve(os.Stdin, os.Stdout, os.Getenv("GOCACHE"), os.Getenv(LentVariable)); err != nil {
		fmt.Fprintln(os.Stderr, Program+":", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// request and response are those of cmd/go/internal/cacheprog.
type request struct {
	ID                 int64
	Command            string
	ActionID, OutputID []byte
	BodySize           int64
}

type response struct {
	ID            int64
	Err           string     `json:",omitempty"`
	KnownCommands []string   `json:",omitempty"`
	Miss          bool       `json:",omitempty"`
	OutputID      []byte     `json:",omitempty"`
	Size          int64      `json:",omitempty"`
	Time          *time.Time `json:",omitempty"`
	DiskPath      string     `json:",omitempty"`
}

func serve(in io.Reader, out io.Writer, own, lent string) error {
	lines, responses := bufio.NewReaderSize(in, 1<<20), json.NewEncoder(out)
	answer := response{KnownCommands: []string{"get", "put"}}
	for {
		if err := responses.Encode(answer); err != nil {
			return err
		}
		line, err := nextLine(lines)
		if errors.Is(err, io.EOF) {
			return nil
		}
		var req request
		if err := errors.Join(err, json.Unmarshal(line, &req)); err != nil {
			return err
		}
		if req.Command == "put" {
			body, err := readBody(lines, req.BodySize)
			if err != nil {
				return err
			}
			answer = put(own, req, body)
		} else {
			answer = get(own, req.ActionID)
			if answer.Miss {
				answer = get(lent, req.ActionID)
			}
		}
		answer.ID = req.ID
	}
}

func nextLine(lines *bufio.Reader) ([]byte, error) {
	for {
		if line, err := lines.ReadBytes('\n'); err != nil || len(line) > 1 {
			return line, err
		}
	}
}

// readBody reads a line of base64 in quotes. The JSON decoder takes several times as long over it.
func readBody(lines *bufio.Reader, size int64) ([]byte, error) {
	if size == 0 {
		return nil, nil
	}
	line, err := nextLine(lines)
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.AppendDecode(nil, bytes.Trim(line, "\"\n"))
}

// entryFormat and entryPath follow Go's own cache, so that either folder can be one that Go filled.
const entryFormat = "v1 %x %x %20d %20d\n"

func entryPath(folder string, id []byte, kind string) string {
	return filepath.Join(folder, fmt.Sprintf("%.1x/%x-%s", id, id, kind))
}

func get(folder string, action []byte) response {
	var found response
	var id []byte
	var nanoseconds int64
	entry, _ := os.ReadFile(entryPath(folder, action, "a"))
	if _, err := fmt.Sscanf(string(entry), entryFormat, &id, &found.OutputID, &found.Size, &nanoseconds); err != nil {
		return response{Miss: true}
	}
	found.DiskPath, found.Time = entryPath(folder, found.OutputID, "d"), new(time.Unix(0, nanoseconds))
	// The size is wrong for as long as the folder's owner is writing the file.
	if info, err := os.Stat(found.DiskPath); err != nil || !info.Mode().IsRegular() || info.Size() != found.Size {
		return response{Miss: true}
	}
	return found
}

func put(folder string, req request, body []byte) response {
	stored := response{DiskPath: entryPath(folder, req.OutputID, "d")}
	err := replace(stored.DiskPath, body)
	if err == nil {
		err = replace(entryPath(folder, req.ActionID, "a"), fmt.Appendf(nil, entryFormat, req.ActionID, req.OutputID, len(body), time.Now().UnixNano()))
	}
	if err != nil {
		return response{Err: err.Error()}
	}
	return stored
}

// replace never shows half a file to another go command.
func replace(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "new")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}
