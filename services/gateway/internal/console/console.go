// Package console serves the web console: its pages, its sign-in links, and the summaries that it draws.
//
// The pages call the public API with a bearer token, and so do the handlers here, so the console can do nothing that
// the token cannot. No cookie is set, which leaves another origin with no credential to ride on.
package console

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"strings"

	"google.golang.org/grpc"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/rest"
)

//go:embed web
var web embed.FS

// With no Trusted Types policy allowed, the browser refuses to turn any string into markup or script.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves / and /console/. self reaches the gateway's own API.
func Handler(guard *access.Guard, self grpc.ClientConnInterface) http.Handler {
	api := harnessv1.NewTaskServiceClient(self)
	traces := newTraces(api)
	mux := http.NewServeMux()
	mux.HandleFunc("/", rest.NotFound)
	mux.Handle("GET /{$}", file("index.html"))
	// The files are embedded, so the walk cannot fail.
	_ = fs.WalkDir(web, "web", func(path string, entry fs.DirEntry, _ error) error {
		if name := strings.TrimPrefix(path, "web/"); !entry.IsDir() {
			mux.Handle("GET /console/"+name, file(name))
		}
		return nil
	})
	mux.Handle("POST /console/api/sign-in", answer(sessions{guard}.redeemLink))
	for pattern, handle := range map[string]func(*http.Request) (any, error){
		"POST /console/api/session":                sessions{guard}.begin,
		"DELETE /console/api/session":              sessions{guard}.end,
		"POST /console/api/links":                  sessions{guard}.newLink,
		"GET /console/api/audit":                   audit(api),
		"GET /console/api/tasks/{id}/progress":     traces.serve(progressOf),
		"GET /console/api/tasks/{id}/matches":      traces.serve(matchesOf),
		"GET /console/api/tasks/{id}/waste":        traces.serve(wasteOf),
		"GET /console/api/tasks/{id}/steps/{step}": traces.serve(stepOf),
	} {
		mux.Handle(pattern, rest.RequireToken(guard, answer(handle)))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func file(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, web, "web/"+name) }
}

func answer(handle func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := handle(r)
		if err != nil {
			rest.WriteError(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // The browser has gone.
	}
}
