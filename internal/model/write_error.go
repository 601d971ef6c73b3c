package model

import (
	"cmp"
	"net/http"

	"github.com/piharness/pi-harness/internal/core/config"
)

// errorTypes are Anthropic's and Google's names for HTTP statuses. OpenAI's clients take Anthropic's.
var errorTypes = map[int]struct{ anthropic, google string }{
	http.StatusUnauthorized:          {"authentication_error", "UNAUTHENTICATED"},
	http.StatusForbidden:             {"permission_error", "PERMISSION_DENIED"},
	http.StatusNotFound:              {"not_found_error", "NOT_FOUND"},
	http.StatusRequestEntityTooLarge: {"request_too_large", "INVALID_ARGUMENT"},
	http.StatusTooManyRequests:       {"rate_limit_error", "RESOURCE_EXHAUSTED"},
}

// WriteError answers a request for path with an error in the shape of that path's protocol.
func WriteError(w http.ResponseWriter, path string, status int, message string) {
	kind, code := cmp.Or(errorTypes[status].anthropic, "invalid_request_error"), cmp.Or(errorTypes[status].google, "INVALID_ARGUMENT")
	if status >= http.StatusInternalServerError {
		kind, code = "api_error", "UNAVAILABLE"
	}
	type object = map[string]any
	body := object{"type": "error", "error": object{"type": kind, "message": message}}
	if in, err := inspectPath(path); err == nil && in.API == config.Gemini {
		body = object{"error": object{"code": status, "status": code, "message": message}}
	} else if err == nil && in.API != config.AnthropicMessages {
		body = object{"error": object{"type": kind, "message": message, "param": nil, "code": nil}}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(marshal(body))
}
