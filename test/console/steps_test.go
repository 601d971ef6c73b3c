package console

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestStepsWhoseChecksFailedAreMarkedAndCanBeFound(t *testing.T) {
	t.Parallel()
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Acceptance: []string{"grep -q right answer || { echo no $((6*7))nd answer; false; }"},
		Goal: scriptedGoal("Never get it right", func(r *scripted.Request) scripted.Reply {
			if r.Last().Role == scripted.Tool {
				return scripted.Text("Done.")
			}
			return scripted.Bash(fmt.Sprintf("echo wrong %d >answer; echo printed-$((%[1]d+100))", r.Step()))
		})})
	require.Equal(t, "checks_failed", finish(t, id).GetFailure().GetReason())
	b := showing(t, id)
	b.see(".checked", "checks failed")
	b.see(".check-result .output", "no 42nd answer")

	b.click(".tabs a", "Steps")
	b.click("[name=trouble]", "")
	b.await(`[...document.querySelectorAll(".step-row .ordinal")].map(e => e.textContent).join() === "2,4,6,8,10"`)
	b.set("filter", "NO 42ND")
	b.click(".step-row", "The checks failed")
	b.see(".setback", "no 42nd answer")
	b.click("[name=trouble]", "")
	b.set("filter", "printed-104")
	b.await(`[...document.querySelectorAll(".step-row .ordinal")].map(e => e.textContent).join() === "5"`)

	b.click(".tabs a", "Call tree")
	b.see(".branch .badge", "failed")
	require.Len(t, b.texts(".leaf .badge.bad"), 5)

	for _, missing := range []string{"coder-1/99", "coder-1/x", "nobody-1/1"} {
		b.goTo("/tasks/" + id + "/steps/coder-1/1")
		b.see(".detail h2", "Step 1")
		b.goTo("/tasks/" + id + "/steps/" + missing)
		b.see(".detail", "This task has no step")
	}
}

// bill is the model's own record of what it reported, priced as siteConfig prices it.
type bill struct {
	scripted.Usage
	dollars float64
	steps   int
}

func (b *tab) seeBill(want bill) {
	b.Helper()
	price := fmt.Sprintf("$%.4f", want.dollars)
	b.click(".tabs a", "Cost")
	b.see(".tile", "Total")
	require.Equal(b, []string{price, strconv.Itoa(want.Input), strconv.Itoa(want.CacheWrite), strconv.Itoa(want.Output + want.Reasoning), strconv.Itoa(want.CacheRead)},
		eval[[]string](b, `[...document.querySelectorAll(".tile .value")].map(e => e.textContent.replace(",", ""))`))
	require.Equal(b, []string{strconv.Itoa(want.steps), strconv.Itoa(want.Input + want.CacheWrite + want.Output + want.Reasoning), price},
		eval[[]string](b, `[...document.querySelectorAll(".figures strong")].slice(0, 3).map(e => e.textContent.replace(",", ""))`))
	bars := eval[float64](b, `[...document.querySelectorAll(".bars title")].reduce((sum, e) => sum + Number(e.textContent.split("$")[1]), 0)`)
	require.InDelta(b, want.dollars, bars, 0.0003, "the bars add up to the total")

	b.click(".tabs a", "Timeline")
	b.see(".axis", "")
	require.Equal(b, b.texts("[data-figure=Time] strong"), b.texts(".axis small:last-child"))
	shares := eval[int](b, `[...document.querySelector("tbody").rows].slice(0, -1).reduce((sum, row) => sum + parseInt(row.lastChild.textContent), 0)`)
	require.InDelta(b, 100, shares, 3, "the shares add up to the whole, but for rounding")
}

func TestCostTimelineAndHeaderAgreeWithTheModelsOwnLog(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var parentBill, forkBill bill
	charge := func(r *scripted.Request, reply scripted.Reply) scripted.Reply {
		mu.Lock()
		defer mu.Unlock()
		usage, to, dollars := scripted.Usage{Input: 100, Output: 20, CacheRead: 900, CacheWrite: 400}, &parentBill, 100*3+20*15+900*0.3+400*3.75
		if r.API == scripted.Gemini {
			usage, to, dollars = scripted.Usage{Input: 300, Output: 30, Reasoning: 170}, &forkBill, 300*2+200*10
		}
		to.Input, to.Output, to.Reasoning = to.Input+usage.Input, to.Output+usage.Output, to.Reasoning+usage.Reasoning
		to.CacheRead, to.CacheWrite, to.dollars = to.CacheRead+usage.CacheRead, to.CacheWrite+usage.CacheWrite, to.dollars+dollars/1e6
		if r.Agent() != "summariser" {
			to.steps++
		}
		reply.Usage = &usage
		return reply.After(50 * time.Millisecond)
	}
	// Neither coder's first reply comes before both have asked, so that their time overlaps.
	var both sync.WaitGroup
	both.Add(2)
	coder := func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			both.Done()
			both.Wait()
		}
		return scripted.Steps(scripted.Call("ls", "{}").After(time.Second), scripted.Text("Done."))(r)
	}
	team, compacted := twoCoders(coder, coder), make(chan struct{})
	goal := scriptedGoal("Spend", func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Agent() == "summariser":
			defer close(compacted)
			return charge(r, scripted.Text("A summary."))
		case r.Agent() == "reviewer" && r.API == scripted.Gemini && !r.Mentions("A summary."):
			return charge(r, scripted.Bash("echo publish"))
		case r.Agent() == "reviewer" && r.API != scripted.Gemini && r.Step() == 0:
			return charge(r, scripted.Bash("seq 3000"))
		}
		reply := team(r)
		return charge(r, reply).After(max(reply.Delay, 50*time.Millisecond))
	})
	id := submit(t, &harnessv1.TaskSpec{Model: "caching", Goal: goal})
	require.NotNil(t, finish(t, id).GetResult())
	b := showing(t, id)
	b.seeBill(parentBill)
	b.see("small", "Work ran in parallel")

	fork, err := site.Client.Tasks.ForkTask(t.Context(), &harnessv1.ForkTaskRequest{Id: id, Session: "reviewer-4", Step: 4, Model: "thinking"})
	require.NoError(t, err)
	b.goTo("/tasks/" + fork.GetId())
	b.see(".approval", "publish")
	_, err = site.Client.Steer(t.Context(), &harnessv1.SteerTaskRequest{Id: fork.GetId(), Mode: harnessv1.SteeringMode_STEERING_MODE_COMPACT})
	require.NoError(t, err)
	b.click(".approval button", "Approve")
	b.see(".title", "succeeded")
	<-compacted
	b.seeBill(forkBill)
	b.see(".lane", "compaction")
	require.NotContains(t, b.texts(".lanes > .clip"), "planner-1", "the planner worked before the fork existed")
	b.click(".tabs a", "Cost")
	b.see(".notice", "The steps before the fork cost $0.0142")
}

func TestARunningTaskIsUpdatedInPlace(t *testing.T) {
	t.Parallel()
	next := make(chan struct{})
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Take many steps\nand a second line", func(r *scripted.Request) scripted.Reply {
		if r.Step() < 30 {
			return scripted.Call("write", scripted.Args{"path": "count", "content": fmt.Sprintln(r.Step())})
		}
		if r.Step() == 33 {
			return scripted.Bash("echo printed $((40+2)); sleep 600")
		}
		return held(r, next, scripted.Call("ls", scripted.Args{"path": strings.Repeat("./", r.Step())}))
	})})
	cancelAtEnd(t, id)
	b := showing(t, id, "steps", "coder-1", "3")
	b.see(".step-row", "no reply")
	b.see(".code.added", "2")
	b.click("summary", "The whole goal")
	b.click("summary", "Prompt")
	b.see(".message", "You are the coder")
	b.do(`document.querySelector(".long-list").scrollTop = 500, document.querySelector("[name=filter]").focus(), scrollTo(0, 150)`)
	const state = `[scrollY, document.querySelector(".long-list").scrollTop, document.querySelectorAll("details[open]").length, document.activeElement.name]`
	before := eval[[]any](b, state)
	takeStep := func(steps string) {
		next <- struct{}{}
		b.await(`document.querySelector("[data-figure=Steps] strong").textContent === "` + steps + `"`)
	}
	asked := len(b.requests())
	takeStep("31")
	require.Equal(t, before, eval[[]any](b, state))
	for _, url := range b.requests()[asked:] {
		require.Regexp(t, `/progress\?after=[1-9]|/v1/tasks\?|/events\?`, url, "an update reads only what is new")
	}

	// A click whose two halves have an update between them still counts.
	at := b.aim(".step-row:has(.ordinal):nth-child(15)", "")
	require.NoError(t, b.page.mouse(at, true, 1))
	takeStep("32")
	require.NoError(t, b.page.mouse(at, false, 1))
	b.see(".detail h2", "Step 15")

	b.click("a", "Follow")
	takeStep("34")
	b.see(".detail .streaming", "printed 42")
	b.see(".live", "printed 42")
}

func TestOnAPhoneWhatMattersIsInView(t *testing.T) {
	t.Parallel()
	words := strings.Repeat("These words came first. ", 12) + strings.Repeat("And these are the newest. ", 2000)
	id := submit(t, &harnessv1.TaskSpec{Goal: scriptedGoal("Talk at length", scripted.ByAgent(map[string]scripted.Script{
		"planner":  scripted.Steps(scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "Write."})),
		"coder":    scripted.Steps(scripted.Bash("echo x >x"), scripted.Text("Done.")),
		"reviewer": scripted.Steps(scripted.Text(words).Paced(100 * time.Millisecond)),
	}))})
	cancelAtEnd(t, id)
	b := signedIn(t, site, site.Token)
	b.resize(390, 700)
	b.goTo("/tasks/" + id)
	inView := func(selector, text string) {
		t.Helper()
		b.await(`(box => box.left >= 0 && box.right <= innerWidth && box.top >= 0 && box.bottom <= innerHeight)(` + find(selector, text) + ".getBoundingClientRect())")
	}
	inView(".node.current", "reviewer")
	b.await(`(line => line.firstChild.getBoundingClientRect().left < line.getBoundingClientRect().left - 50 &&
		Math.abs(line.firstChild.getBoundingClientRect().right - line.getBoundingClientRect().right) < 1)(document.querySelector(".newest"))`)
	b.goTo("/tasks/" + id + "/steps/coder-2/2")
	inView(".detail h2", "Step 2")
	b.click(".step-row", "handoff")
	inView(".detail h2", "Step 1")
}

func TestTheListIsSearchedAndKeepsItsPlaceOnBack(t *testing.T) {
	t.Parallel()
	made, err := site.Client.Access.CreateToken(t.Context(), &harnessv1.CreateTokenRequest{Name: "lister", Tenant: "listers", Role: "submitter"})
	require.NoError(t, err)
	client, err := piharness.Dial(site.Address(), made.GetSecret())
	require.NoError(t, err)
	defer func() { _ = client.Close() }()
	var ids []string
	for i := range 75 {
		// The model has no script for them, so they fail at once.
		goal := []string{"Write docs ", "Mend the Parser "}[min(1, i%15)] + strconv.Itoa(i)
		task, err := client.Submit(t.Context(), &harnessv1.TaskSpec{Goal: goal, Pipeline: "solo"})
		require.NoError(t, err)
		ids = append(ids, task.GetId())
	}
	b := signedIn(t, site, made.GetSecret())
	b.set("search", strings.ToUpper(ids[15][4:]))
	b.await(`document.querySelectorAll("a.goal").length === 1`)
	b.see("a.goal", "Write docs 15")
	b.set("search", "parser MEND")
	b.see("a.goal", "Parser 74")
	b.click("a", "Older")
	b.await(`document.querySelectorAll("a.goal").length === 20`)
	b.resize(1440, 500)
	b.do(`scrollTo(0, 600)`)
	b.do(find("a.goal", "Parser 11") + ".click()")
	b.see("h1", "Parser 11")
	b.do("history.back()")
	b.await(`scrollY === 600 && document.querySelectorAll("a.goal").length === 20 && document.querySelector("[name=search]").value === "parser MEND"`)
}

func TestASearchThatWasJustTypedDoesNotUndoAClick(t *testing.T) {
	t.Parallel()
	b := signedIn(t, site, site.Token)
	// The next page is held back, as a busy browser would hold it.
	b.do(`addEventListener("hashchange", event => event.stopImmediatePropagation(), {capture: true})`)
	b.see("[name=search]", "")
	b.do(`(e => (e.value = "word", e.dispatchEvent(new Event("input", {bubbles: true})), location.hash = "#/inbox"))(document.querySelector("[name=search]"))`)
	b.do(`setTimeout(() => { window.paused = true }, 1000)`)
	b.await("window.paused")
	require.Equal(t, "#/inbox", eval[string](b, "location.hash"))
}
