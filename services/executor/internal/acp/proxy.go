package acp

import (
	"crypto/sha256"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// maxRequest leaves room for the headers in a message between services.
	maxRequest = service.MaxMessage - 1<<20
	// mostWaiting keeps a command that floods the port from filling the orchestrator's memory.
	mostWaiting = 32
	// headersAfter is less than the minute for which Gemini CLI waits for a stream's headers.
	headersAfter = 45 * time.Second
)

// waiting holds the agent's requests that have no answer yet.
type waiting struct {
	mu     sync.Mutex
	lastID uint64
	models []*exchange
	tools  map[uint64]chan *harnessv1.ToolResult
}

// exchange is one model request. An agent that tires of waiting sends it again, and then joins the first.
type exchange struct {
	id       uint64
	hash     [sha256.Size]byte
	answered chan struct{}
	answer   *executorv1.ModelAnswer
}

func (a *Agent) handler() http.Handler {
	tools := a.mcpHandler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// In some tiers the host's other processes can reach the port.
		headers, hasKey := a.withoutKey(r.Header)
		switch {
		case !hasKey:
			http.Error(w, "the request lacks the agent's key", http.StatusUnauthorized)
		case r.URL.Path == mcpPath:
			tools.ServeHTTP(w, r)
		case r.Method != http.MethodPost:
			http.NotFound(w, r)
		default:
			a.serveModel(w, r, headers)
		}
	})
}

func (a *Agent) withoutKey(header http.Header) (rest map[string]string, hasKey bool) {
	rest = map[string]string{}
	for name, values := range header {
		value := strings.Join(values, ",")
		if strings.Contains(value, a.key) {
			hasKey = true
		} else {
			rest[name] = tool.Clean(value)
		}
	}
	return rest, hasKey
}

func (a *Agent) serveModel(w http.ResponseWriter, r *http.Request, headers map[string]string) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if err != nil {
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		return
	}
	defer a.watch.hold(a.Silence)()
	path := tool.Clean(r.URL.RequestURI())
	x, isNew := a.waiting.join(sha256.Sum256(append([]byte(path), body...)))
	if x == nil {
		http.Error(w, "too many model requests at once", http.StatusTooManyRequests)
		return
	}
	if isNew {
		a.emit(&executorv1.RunAgentResponse{Output: &executorv1.RunAgentResponse_ModelRequest{
			ModelRequest: &executorv1.ModelRequest{Id: x.id, Path: path, Headers: headers, Body: body},
		}})
	}
	var impatient <-chan time.Time
	if r.URL.Query().Get("alt") == "sse" {
		impatient = time.After(headersAfter)
	}
	for promised := false; ; {
		select {
		case <-r.Context().Done():
			return
		case <-impatient:
			w.Header().Set("Content-Type", "text/event-stream")
			_ = http.NewResponseController(w).Flush()
			promised = true
		case <-x.answered:
			if promised && x.answer.GetStatus() != http.StatusOK {
				// The agent asks again, and gets the error then.
				panic(http.ErrAbortHandler)
			}
			a.waiting.forget(x)
			if !promised {
				w.Header().Set("Content-Type", x.answer.GetRaw().GetContentType())
				w.WriteHeader(int(x.answer.GetStatus()))
			}
			_, _ = w.Write(x.answer.GetRaw().GetBody()) // An agent that has gone is noticed by its exit.
			return
		}
	}
}

// join returns nil if too many requests are waiting.
func (w *waiting) join(hash [sha256.Size]byte) (x *exchange, isNew bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.models, func(x *exchange) bool { return x.hash == hash })
	if i >= 0 {
		return w.models[i], false
	}
	if len(w.models) >= mostWaiting {
		// Those that have an answer were given up by the agent.
		w.models = slices.DeleteFunc(w.models, func(x *exchange) bool { return x.answer != nil })
	}
	if len(w.models) >= mostWaiting {
		return nil, false
	}
	w.lastID++
	x = &exchange{id: w.lastID, hash: hash, answered: make(chan struct{})}
	w.models = append(w.models, x)
	return x, true
}

func (w *waiting) forget(done *exchange) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.models = slices.DeleteFunc(w.models, func(x *exchange) bool { return x == done })
}

// AnswerModel gives the agent the answer to one of its model requests.
func (a *Agent) AnswerModel(answer *executorv1.ModelAnswer) {
	a.waiting.mu.Lock()
	defer a.waiting.mu.Unlock()
	for _, x := range a.waiting.models {
		if x.id == answer.GetId() && x.answer == nil {
			x.answer = answer
			close(x.answered)
		}
	}
}
