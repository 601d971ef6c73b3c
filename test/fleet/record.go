package fleet

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// LocalServer is what a data folder records of its latest server.
type LocalServer struct {
	Address  string
	Token    string
	Settings struct{ Extensions []string }
}

// ReadLocalServer reads the record in a data folder.
func ReadLocalServer(home string) (LocalServer, error) {
	var server LocalServer
	text, err := os.ReadFile(filepath.Join(home, "server.json"))
	if err != nil {
		return server, err
	}
	err = json.Unmarshal(text, &server)
	return server, err
}
