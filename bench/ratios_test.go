package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestThePerformancePageHasAPlaceForEachTable(t *testing.T) {
	original, err := os.ReadFile("../docs/performance.md")
	page := filepath.Join(t.TempDir(), "page.md")
	if err == nil {
		err = os.WriteFile(page, original, 0o600)
	}
	if err == nil {
		err = updateDocs(page, map[string]string{"machine": "NEW\n", "projects": "NEW\n", "peers": "NEW\n"})
	}
	if err != nil {
		t.Fatal(err)
	}
	updated, _ := os.ReadFile(page) // A failure shows as a wrong count.
	if text := string(updated); strings.Count(text, " -->\nNEW\n<!-- end -->") != 3 || !strings.Contains(text, "## Method") {
		t.Errorf("the page became:\n%s", text)
	}
}
