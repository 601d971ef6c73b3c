package tool

import (
	"regexp"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// compilePattern compiles a schema's pattern. These are in JavaScript's dialect, which has lookaheads and
// backreferences. Go's engine lacks them, but takes linear time, so it gets every pattern that it can read.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if re, err := regexp.Compile(pattern); err == nil {
		return re, nil
	}
	re, err := regexp2.Compile(pattern, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = time.Second
	return backtracking{re}, nil
}

type backtracking struct{ *regexp2.Regexp }

func (b backtracking) MatchString(text string) bool {
	matched, _ := b.Regexp.MatchString(text) // running out of time is no match
	return matched
}
