package differential

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"

	"al.essio.dev/pkg/shellescape"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/remoterun"
)

var (
	//go:embed index.py
	pythonIndex string
	//go:embed run.py
	pythonRunner string
)

type python struct{}

// The repository's own Python reads it, in the sandbox.
func (python) index(ctx context.Context, s *search, side int) ([]symbol, error) {
	return pythonSymbols(ctx, s, side, true)
}

func (python) shared(ctx context.Context, s *search) (sharedSymbols, error) {
	symbols, err := pythonSymbols(ctx, s, 0, false)
	return allAtOnce(symbols), err
}

func pythonSymbols(ctx context.Context, s *search, side int, differing bool) (symbols []symbol, err error) {
	if err := s.session.Switch(ctx, side); err != nil {
		return nil, err
	}
	listing, err := s.session.Output(ctx, fmt.Sprintf("python3 -I %s/index.py %t <%s", remoterun.Folder, differing, remoterun.Differing))
	if err != nil {
		return nil, err
	}
	return symbols, json.Unmarshal(listing, &symbols)
}

func (python) instructions(t target) string {
	return fmt.Sprintf("Each test is a whole Python file that imports from `%s` and defines one plain function, test_differential(), "+
		"with no arguments or fixtures. Its first line is `# Input: ` and the call that it tries.", t.module)
}

// With -B there is no cached bytecode, which could be taken for the other version's.
func (python) scripts(t target) (build, once string) {
	return "true", fmt.Sprintf(`python3 -B %s/run.py "$work" %s %s %.0f %d`,
		remoterun.Folder, shellescape.Quote(t.path()), shellescape.Quote(t.module), testTimeout.Seconds(), brokenStatus)
}
