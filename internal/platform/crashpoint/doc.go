// Package crashpoint lets the chaos suite kill a process at a named line.
//
// It works only in builds with the tag "crashpoints". In any other build the calls compile to nothing.
//
//	PI_HARNESS_CRASH_AT=name:N   kill the process the Nth time it reaches the name; commas separate several
package crashpoint
