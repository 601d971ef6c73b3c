// Package piextension holds the extension that makes the Pi coding agent a worker, so that the binary carries it.
package piextension

import _ "embed" // For Source.

// Version is the release of Pi that the extension is written for. package.json pins the same.
const Version = "1.11.0"

// Source is TypeScript, which Pi loads as it is.
//
//go:embed extension.ts
var Source []byte
