package scripted

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Server is a Handler on a free loopback port.
type Server struct {
	// URL is http://127.0.0.1:PORT.
	URL  string
	http *http.Server
	done chan struct{}
}

// Start serves script until Close.
func Start(script Script, options ...Option) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the scripted model: %w", err)
	}
	s := &Server{
		URL:  "http://" + listener.Addr().String(),
		http: &http.Server{Handler: Handler(script, options...), ReadHeaderTimeout: time.Minute},
		done: make(chan struct{}),
	}
	go func() {
		defer close(s.done)
		_ = s.http.Serve(listener)
	}()
	return s, nil
}

// Close stops the server and cuts off the replies in progress.
func (s *Server) Close() {
	_ = s.http.Close()
	<-s.done
}

// BaseURL is the base_url for one of the protocols.
func (s *Server) BaseURL(api string) string {
	if api == Messages || api == Gemini {
		return s.URL
	}
	return s.URL + "/v1"
}

// Config is a harness.yaml that makes this server the default model. It ends inside that model's keys,
// so that more can follow with an indent of four spaces.
func (s *Server) Config(api string) string {
	return fmt.Sprintf("models:\n  default:\n    api: %s\n    base_url: %s\n    model: scripted\n", api, s.BaseURL(api))
}

// Recorder keeps requests for a test to look at. The zero value is ready for Record.
type Recorder struct {
	mu       sync.Mutex
	requests []*Request
}

func (r *Recorder) add(request *Request) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, request)
}

// Requests lists what has come so far, oldest first.
func (r *Recorder) Requests() []*Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// From lists the requests of one agent.
func (r *Recorder) From(agent string) []*Request {
	return slices.DeleteFunc(r.Requests(), func(request *Request) bool { return request.Agent() != agent })
}
