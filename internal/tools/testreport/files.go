package testreport

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"path"
	"strings"
)

type junitSuite struct {
	Name   string       `xml:"name,attr"`
	Suites []junitSuite `xml:"testsuite"`
	Cases  []struct {
		Class   string    `xml:"classname,attr"`
		Name    string    `xml:"name,attr"`
		Status  string    `xml:"status,attr"`
		Failure *struct{} `xml:"failure"`
		Error   *struct{} `xml:"error"`
		Skipped *struct{} `xml:"skipped"`
	} `xml:"testcase"`
}

// readJUnit reads any number of documents, with other text among them. One that is malformed is passed over.
func (r *reader) readJUnit(data []byte) {
	data = bytes.Map(dropControl, data)
	for {
		start := bytes.Index(data, []byte("<testsuite"))
		if start < 0 {
			return
		}
		decoder := xml.NewDecoder(bytes.NewReader(data[start:]))
		var suite junitSuite
		if decoder.Decode(&suite) == nil {
			r.sawReport = true
			r.recordJUnit(suite)
		}
		data = data[start+max(1, int(decoder.InputOffset())):]
	}
}

func (r *reader) recordJUnit(suite junitSuite) {
	for _, inner := range suite.Suites {
		r.recordJUnit(inner)
	}
	for _, test := range suite.Cases {
		result := Result{Outcome: Passed}
		if test.Failure != nil || test.Error != nil {
			// This is how pytest reports a file that it cannot import.
			result = Result{Outcome: Failed, Group: test.Class == "" && test.Error != nil}
		} else if test.Skipped != nil || test.Status == "notrun" {
			result.Outcome = Skipped
		}
		if test.Name != "" {
			r.record(strings.TrimPrefix(cmp.Or(test.Class, suite.Name)+"."+test.Name, "."), result)
		}
	}
}

// dropControl drops what XML forbids and test runners write anyway, such as colour codes. Bytes that are not UTF-8
// come out of bytes.Map as U+FFFD.
func dropControl(r rune) rune {
	if r < ' ' && r != '\n' && r != '\t' || r == 0xfffe || r == 0xffff {
		return -1
	}
	return r
}

// jsonReport holds the report of Jest, which Vitest shares, or that of RSpec.
type jsonReport struct {
	TestResults []struct {
		Name, Status     string
		AssertionResults []struct {
			FullName, Status string
			Hook             bool
		}
	}
	Examples []struct {
		Name   string `json:"full_description"`
		Status string
	}
}

func (r *reader) readJSON(data []byte) {
	uses := map[string]int{}
	add := func(name, status string, group bool) {
		name = strings.TrimSpace(name)
		uses[name]++
		if uses[name] > 1 { // These runners allow a name to repeat.
			name = fmt.Sprintf("%s (%d)", name, uses[name])
		}
		r.record(name, Result{Outcome: cmp.Or(map[string]Outcome{"passed": Passed, "failed": Failed}[status], Skipped), Group: group})
	}
	for decoder := json.NewDecoder(bytes.NewReader(data)); decoder.More(); {
		var report jsonReport
		if decoder.Decode(&report) != nil {
			return
		}
		r.sawReport = true
		for _, example := range report.Examples {
			add(example.Name, example.Status, false)
		}
		for _, file := range report.TestResults {
			// The rest of the path differs from one copy to the next.
			name, explained := path.Base(file.Name), false
			for _, test := range file.AssertionResults {
				add(strings.TrimPrefix(name+" > "+strings.TrimSpace(test.FullName), ". > "), test.Status, test.Hook)
				explained = explained || test.Status == "failed"
			}
			if file.Status == "failed" && !explained {
				add(name, file.Status, true)
			}
		}
	}
}
