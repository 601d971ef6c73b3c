package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"
)

// ErrNotRunning says that the data folder has no server that takes calls.
var ErrNotRunning = errors.New("the local server is not running")

// Record describes a server. It stays on disk after the server has gone, and is locked only while that
// server listens at Address.
type Record struct {
	PID     int       `json:"pid"`
	Address string    `json:"address"`
	Token   string    `json:"token"`
	Started time.Time `json:"started"`
	Version string    `json:"version"`
	// Background says that a command started the server, and so a command may replace it.
	Background bool     `json:"background"`
	Settings   Settings `json:"settings"`
}

// Running returns the record of the server that is taking calls, or ErrNotRunning.
func (h Home) Running() (*Record, error) {
	record, file, err := h.openRecord()
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if err := stillServing(file); err != nil {
		return nil, err
	}
	return record, nil
}

// last returns the record of the latest server, running or not. It is empty if there has been none.
func (h Home) last() *Record {
	record, file, err := h.openRecord()
	if err != nil {
		return &Record{}
	}
	_ = file.Close()
	return record
}

func (h Home) openRecord() (*Record, *os.File, error) {
	file, err := os.Open(h.Path("server.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, ErrNotRunning
	} else if err != nil {
		return nil, nil, err
	}
	record := &Record{}
	// A live server's record is always whole. One that a power cut tore has no server.
	if json.NewDecoder(file).Decode(record) != nil {
		_ = file.Close()
		return nil, nil, ErrNotRunning
	}
	return record, file, nil
}

func stillServing(record *os.File) error {
	_, held, err := holder(record)
	if err == nil && !held {
		return ErrNotRunning
	}
	return err
}

// Claim is a server's sole use of a data folder.
type Claim struct {
	home    Home
	lock    *os.File
	started func()

	mu        sync.Mutex
	record    *os.File
	withdrawn bool
}

// Claim takes the folder for the calling process. A server in the foreground takes over from one in the background.
func (h Home) Claim(ctx context.Context, background bool) (_ *Claim, err error) {
	claim := &Claim{home: h, started: func() {}}
	// The command that starts a background server holds the turn for it.
	if !background {
		claim.started, err = h.lockStarting(ctx)
		if err != nil {
			return nil, err
		}
		defer func() {
			if err != nil {
				claim.started()
			}
		}()
		if running, err := h.Running(); err == nil && !running.Background {
			return nil, fmt.Errorf("a server (process %d, at %s) already runs on %s: use it, stop it with `pi-harness server stop`, or set %s to another folder",
				running.PID, running.Address, h, HomeVariable)
		}
		if _, err := h.stop(ctx); err != nil {
			return nil, err
		}
	}
	claim.lock, err = os.OpenFile(h.Path("server.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := hold(claim.lock); err != nil {
		_ = claim.lock.Close()
		return nil, fmt.Errorf("another server has %s: %w", h, err)
	}
	_ = os.Remove(h.Path(stoppedMarker)) // There is usually none.
	return claim, nil
}

// Publish tells commands where the server is. Call it once the address is bound and the server is ready.
func (c *Claim) Publish(record Record) (err error) {
	defer c.started()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.withdrawn {
		return errors.New("the server stopped before it was ready")
	}
	draft := c.home.Path("server.json.new")
	c.record, err = os.OpenFile(draft, os.O_CREATE|os.O_TRUNC|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(hold(c.record), json.NewEncoder(c.record).Encode(record)); err != nil {
		return err
	}
	return os.Rename(draft, c.home.Path("server.json"))
}

// Unpublish stops commands from dialling the server. Call it before the address is given up.
func (c *Claim) Unpublish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.withdrawn = true
	if c.record != nil {
		_ = c.record.Close()
	}
}

// Release gives the folder up.
func (c *Claim) Release() {
	c.Unpublish()
	_ = c.lock.Close()
	c.started()
}
