package console

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func file(path string) string { return fmt.Sprintf(".file[data-path=%q] ", path) }

// seeIn scrolls to a file, whose lines load only then, and waits for one of its parts.
func (b *tab) seeIn(path, selector, text string) {
	b.Helper()
	b.await(fmt.Sprintf("(document.querySelector(%q).scrollIntoView(), %s)", file(path), find(file(path)+selector, text)))
}

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i+1)
	}
	return text.String()
}

func TestTheDiffIsGitsWhateverTheFiles(t *testing.T) {
	t.Parallel()
	source, sh := remote(t, map[string]string{
		"before.txt": numbered("line %d\n", 40), "crlf.txt": "one\r\ntwo\r\n", "endings.txt": "same\n", "latin.txt": "caf\xe9\n", "gone.txt": "x\n",
		"lock.json": numbered("old %d\n", 3000), "run.sh": "true\n", "tests/test_a.py": "assert 1\n",
		"text.py": "'''\n" + numbered("doc %d\n", 20) + "'''\nreturn 1\n",
	})
	const edits = `mv before.txt moved.txt; sed -i s/'line 20'/twenty/ moved.txt; head -c 300000 /dev/zero >image.png; sed -i s/two/2/ crlf.txt
		printf 'same\r\n' >endings.txt; printf 'caf\350\n' >latin.txt; rm gone.txt; sed -i s/old/new/ lock.json; chmod +x run.sh; echo 'assert 2' >tests/test_a.py
		sed -i 's/doc 18/if only/; s/return 1/return 2/' text.py; mkdir x; for i in $(seq 600); do echo $i >x/$i; done; printf last >z.txt`
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Source: source, Suite: "none", Goal: scriptedGoal("Change everything", scripted.Steps(scripted.Bash(edits), scripted.Text("Done.")))})
	require.NotNil(t, finish(t, id).GetResult())
	require.Equal(t, []string{"611", "3608", "3008"}, regexp.MustCompile(`\d+`).FindAllString(sh("git diff --shortstat -M main pi-harness/"+id), -1))

	b := showing(t, id)
	b.see(".totals", "611 files, +3,608 −3,008")
	b.seeIn("crlf.txt", ".remark", "CRLF")
	require.Equal(t, []string{"one", "two", "2"}, b.texts(file("crlf.txt")+".code"))
	b.seeIn("endings.txt", ".added .ending", "CRLF")
	b.seeIn("image.png", ".remark", "300 kB")
	b.seeIn("latin.txt", ".code.removed", `caf\xe9`)
	b.seeIn("latin.txt", ".code.added", `caf\xe8`)
	b.seeIn("moved.txt", "h3", "before.txt → moved.txt")
	b.seeIn("moved.txt", ".gap", "16 unchanged lines")
	require.Equal(t, []string{"17", "17", "line 17"}, b.texts(file("moved.txt")+"tr:nth-child(2) td"))
	b.click(file("moved.txt")+".gap button", "16 unchanged lines")
	b.seeIn("moved.txt", ".code", "line 2")
	b.seeIn("run.sh", "h3", "executable")
	b.seeIn("tests/test_a.py", "h3", "changed test")
	b.seeIn("text.py", ".added .hljs-string", "if only")
	b.seeIn("text.py", ".added .hljs-number.changed", "2")
	b.click(file("lock.json")+"button", "Show 6,000 changed lines")
	b.seeIn("lock.json", ".code.removed", "old 1000")
	for _, url := range b.requests() {
		require.NotContains(t, url, "path=x%2F500", "a file was fetched long before it could be seen")
	}

	b.click(".toggle button", "Split")
	b.seeIn("moved.txt", "tr:has(.removed):has(.added)", "20line 2020twenty")
	b.do(`document.querySelector(".long-list").scrollTop = 1e6`)
	b.click(".file-row", "z.txt")
	b.see(file("z.txt")+".code.added", "lastno line break")

	b.do(`URL.createObjectURL = (blob) => (blob.text().then((text) => { window.patch = text; }), "#")`)
	b.do(`HTMLAnchorElement.prototype.click = () => {}`)
	b.click("button", "Download patch")
	b.await(`window.patch.includes("rename to moved.txt") && window.patch.includes("+last")`)
}

func TestCodeThatWasRewrittenIsNotShownAsChecked(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	source, _ := remote(t, map[string]string{"answer": "0\n"})
	id := submit(t, &harnessv1.TaskSpec{Source: source, Acceptance: []string{"grep 42 answer"}, Goal: scriptedGoal("Answer", scripted.ByAgent(map[string]scripted.Script{
		"planner":  scripted.Steps(scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "Answer."})),
		"reviewer": scripted.Steps(scripted.Call("verdict", scripted.Args{"approve": false, "comments": "Spell it out."})),
		"coder": func(r *scripted.Request) scripted.Reply {
			switch {
			case !r.Mentions("Spell it out."):
				return scripted.Steps(scripted.Bash("echo 42 >answer"), scripted.Text("Done."))(r)
			case r.Last().Role == scripted.User:
				return held(r, release, scripted.Bash("echo forty-two >answer"))
			}
			return held(r, nil, scripted.Text("Done."))
		},
	}))})
	cancelAtEnd(t, id)
	b := showing(t, id)
	b.see(".tree-section header", "rejected")
	b.see(".checked", "checks passed")
	b.seeIn("answer", ".code.added", "42")

	close(release)
	b.seeIn("answer", ".code.added", "forty-two")
	b.see(".checked", "No check has run on these files")
	b.see(".tree-section header", "not delivered")
	require.NotContains(t, eval[string](b, `document.querySelector(".tab").innerText`), "passed")

	b.click(".tabs a", "Call tree")
	b.see(".branch", "rejected")
	b.click(".leaf:has(.bad)", "Done.")
	b.see(".setback", "rejected this work.\nSpell it out.")
}

func TestAStoppedTaskShowsTheWorkOfEveryCoder(t *testing.T) {
	t.Parallel()
	source, _ := remote(t, map[string]string{"README": "x\n"})
	id := submit(t, &harnessv1.TaskSpec{Source: source, Acceptance: []string{"cat first second"}, Goal: scriptedGoal("Write two files", twoCoders(
		scripted.Steps(scripted.Bash("echo accepted work >first"), scripted.Text("Done.")),
		scripted.Steps(scripted.Bash("echo unfinished work >second"), scripted.Bash("echo publish"))))})
	b := showing(t, id)
	b.see(".node", "accepted")
	b.see(".approval", "publish")
	b.click(".heading button", "Cancel")
	b.click("dialog button", "Cancel task")
	b.see(".verdict", "Nothing to merge")
	b.seeIn("first", ".code.added", "accepted work")
	b.seeIn("second", ".code.added", "unfinished work")
	for path, words := range map[string][2]string{"first": {"accepted", "have not run on these files: cat first second"}, "second": {"unfinished", "No check has run"}} {
		tree := ".tree-section:has(" + file(path) + ") "
		b.see(tree+"header", words[0]+"not delivered")
		b.see(tree+".checked", words[1])
	}
	b.seeNo(".tab", "no check of its own")
}

func TestRepliesAreMarkdownAndNeverMarkup(t *testing.T) {
	t.Parallel()
	const reply = "## Done\n\n**Bold**, `a < b` and [the docs](https://docs.example/a).\n\n- one\n- two\n\n```go\nreturn \"<b>\"\n```\n\n" +
		"[run](javascript:alert(1)) ![picture](https://pictures.example/a.png) <u onclick=x>raw</u>\n\n<iframe src=x></iframe>\n\n| a |\n| - |\n| cell |"
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Write prose", scripted.Steps(scripted.Text(reply)))})
	b := showing(t, id)
	for selector, text := range map[string]string{
		"strong": "Bold", "code": "a < b", "li": "two", ".hljs-string": `"<b>"`, "td": "cell", "p": "<u onclick=x>raw</u>", "span": "<iframe src=x>",
	} {
		b.see(".markdown "+selector, text)
	}
	require.Equal(t, []string{"https://docs.example/a", "https://pictures.example/a.png"}, eval[[]string](b, `[...document.querySelectorAll(".markdown a")].map(a => a.href)`))
	require.Empty(t, b.texts(".markdown :is(img, iframe, u, b, [onclick])"))
}
