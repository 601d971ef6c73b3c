package signin

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

// keyLifetime is how long a command's key is used. One that expires sooner is fetched again when the provider refuses it.
const keyLifetime = 5 * time.Minute

// A Cache shares one credential among requests until it expires.
type Cache struct {
	fetch func(context.Context) (value string, expires time.Time, err error)

	mu      sync.Mutex
	value   string
	expires time.Time
}

// Get is the cache's Token.
func (c *Cache) Get(ctx context.Context) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.expires) {
		return c.value, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	value, expires, err := c.fetch(ctx)
	if err != nil {
		return "", err
	}
	c.value, c.expires = value, expires
	return value, nil
}

// Forget makes the next Get fetch a new credential.
func (c *Cache) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expires = time.Time{}
}

// Command gets a key from what a shell command prints when it runs in dir.
func Command(command, dir string) *Cache {
	return &Cache{fetch: func(ctx context.Context) (string, time.Time, error) {
		cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
		// A helper may leave an agent running that holds its output open.
		cmd.Dir, cmd.WaitDelay = dir, time.Second
		output, err := cmd.Output()
		if exit, failed := errors.AsType[*exec.ExitError](err); failed {
			return "", time.Time{}, fmt.Errorf("%w: %s", err, exit.Stderr)
		}
		if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return "", time.Time{}, err
		}
		key := strings.TrimSpace(string(output))
		if key == "" || !httpguts.ValidHeaderFieldValue(key) {
			return "", time.Time{}, errors.New("it has to print the key alone, on one line")
		}
		return key, time.Now().Add(keyLifetime), nil
	}}
}
