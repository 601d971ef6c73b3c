package workload

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/segmentio/encoding/json"
)

// ServeMCP is an MCP server with one tool, which returns a file of the corpus that is written in dir.
func ServeMCP(dir string, in io.Reader, out io.Writer) error {
	results := map[string]string{}
	for i := range Texts {
		text, err := os.ReadFile(filepath.Join(dir, Path(i)))
		if err != nil {
			return err
		}
		results[Path(i)] = fmt.Sprintf(`"result":{"content":[{"type":"text","text":%s}]}`, quote(string(text)))
	}
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Arguments struct{ Path string } }
		}
		if err := json.Unmarshal(lines.Bytes(), &request); err != nil {
			return err
		}
		answer, found := results[request.Params.Arguments.Path]
		switch {
		case request.ID == nil:
			continue
		case request.Method == "initialize":
			answer = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"files","version":"1"}}`
		case request.Method == "tools/list":
			answer = `"result":{"tools":[{"name":"fetch","description":"Fetch a file.","inputSchema":` + PathSchema + `}]}`
		case !found:
			answer = `"error":{"code":-32601,"message":"no such method or file"}`
		}
		if _, err := fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", request.ID, answer); err != nil {
			return err
		}
	}
	return lines.Err()
}

// PathSchema describes the arguments of a tool that takes a path.
const PathSchema = `{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}`
