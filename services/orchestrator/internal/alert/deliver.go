package alert

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/config"
)

// Following a redirect would turn the POST into a GET, whose success would then pass for a delivery.
var client = &http.Client{
	Timeout:       10 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// appendLine returns once the line is on disk. It is one write, so replicas may share a local file.
func appendLine(path string, line []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	if endsInMidLine(file) {
		line = append([]byte("\n"), line...)
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Sync(), file.Close())
}

// endsInMidLine is true after a full disk or a power cut tore a line, which must not spoil the next.
func endsInMidLine(file *os.File) bool {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return false
	}
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

func post(ctx context.Context, to config.AlertExport, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.Webhook, bytes.NewReader(body))
	if err != nil {
		return withoutAddress(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if to.SecretEnv != "" {
		secret := strings.TrimSpace(os.Getenv(to.SecretEnv))
		if secret == "" {
			return fmt.Errorf("the webhook's secret is in %s, which is not set: export it where the orchestrator runs", to.SecretEnv)
		}
		now, signature := time.Now().Unix(), hmac.New(sha256.New, []byte(secret))
		_, _ = fmt.Fprintf(signature, "%d.%s", now, body)
		request.Header.Set("Pi-Harness-Signature", fmt.Sprintf("t=%d,v1=%x", now, signature.Sum(nil)))
	}
	response, err := client.Do(request)
	if err != nil {
		return withoutAddress(err)
	}
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered %d", response.StatusCode)
	}
	return nil
}

// withoutAddress keeps the webhook's URL, which is often a secret itself, out of the log.
func withoutAddress(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("call the webhook: %w", err)
}
