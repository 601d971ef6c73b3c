// Package openapi holds the OpenAPI document of the REST API, which `buf generate` writes from proto/.
package openapi

import (
	_ "embed"
	"net/http"
)

//go:embed openapi.swagger.json
var document []byte

// Serve answers with the document.
func Serve(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(document)
}
