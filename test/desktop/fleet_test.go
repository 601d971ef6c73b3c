//go:build linux

package desktop

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const assistant = `
agents:
  assistant: {prompt: Help the user on their computer., tools: ["desktop__*"]}
pipelines:
  errand:
    stages: [{agent: assistant}]
`

// office is the four services with several gateways. People use the first, and desktops mostly attach to another.
type office struct {
	*fleet.Fleet
	// scripts holds a scripted.Script by the name of the test whose task it answers.
	scripts sync.Map
}

type person struct {
	*computer
	*office
	api  *piharness.Client
	name string
}

func (o *office) hire(t *testing.T, tenant, name string) *person {
	token, err := o.Client.Access.CreateToken(t.Context(), &harnessv1.CreateTokenRequest{Name: name, Tenant: tenant, Role: "approver"})
	require.NoError(t, err)
	p := &person{computer: newComputer(t), office: o, name: name}
	p.put(".pi-harness-desktop/token", token.Secret, 0o600)
	p.api, err = piharness.Dial(o.Address(), token.Secret)
	require.NoError(t, err)
	t.Cleanup(func() { _ = p.api.Close() })
	return p
}

func (p *person) join(gateway int, unattended string) {
	p.startDaemon(fmt.Sprintf("commands: ['sleep *']\nfleet: {server: %q, token_file: token, unattended: [%s]}", p.Of("gateway")[gateway].Address, unattended))
	p.awaitFleet("joined")
}

func (p *person) awaitFleet(state string) {
	p.await(state, func() bool { return strings.Contains(p.call("daemon/health", nil)["fleet"].(string), state) })
}

func (p *person) submit(script scripted.Script) string {
	tag := "[" + p.Name() + " " + p.home + "]"
	p.scripts.Store(tag, script)
	task, err := p.api.Submit(p.Context(), &harnessv1.TaskSpec{Goal: "Do my errand " + tag, Pipeline: "errand"})
	require.NoError(p, err)
	return task.Id
}

// attend decides each request for approval until the task has succeeded, and returns its calls' results.
func (p *person) attend(id string, approve func(*harnessv1.Wait) bool) (results []*harnessv1.ToolResult) {
	decided := map[string]bool{}
	p.await("the end of the task", func() bool {
		task, _ := p.api.Tasks.GetTask(p.Context(), &harnessv1.GetTaskRequest{Id: id})
		for _, wait := range task.GetWaits() {
			if wait.Tool != "" && !decided[wait.Id] {
				decided[wait.Id] = true
				decide := p.api.Tasks.RejectTask
				if approve(wait) {
					decide = p.api.Tasks.ApproveTask
				}
				_, err := decide(p.Context(), &harnessv1.DecideRequest{Id: id, WaitId: wait.Id})
				assert.NoError(p, err)
			}
		}
		return task.GetEndTime() != nil
	})
	task, err := p.api.Wait(p.Context(), id)
	require.NoError(p, err)
	require.Equal(p, harnessv1.TaskState_TASK_STATE_SUCCEEDED, task.State, task.GetFailure().GetMessage())
	for item, err := range p.api.Watch(p.Context(), id, 0, false) {
		require.NoError(p, err)
		if result := item.GetEvent().GetToolResult(); result != nil {
			results = append(results, result)
		}
	}
	return results
}

func (p *person) never(wait *harnessv1.Wait) bool {
	p.Errorf("approval was asked for %s", wait.Message)
	return false
}

func (p *person) started() int {
	return strings.Count(p.get(".pi-harness-desktop/audit.jsonl"), `"event":"started"`)
}

func errand(tool string, args scripted.Args) scripted.Script {
	return scripted.Steps(scripted.Call("desktop__"+tool, args), scripted.Text("Done."))
}

func TestInAFleet(t *testing.T) {
	t.Parallel()
	o := &office{}
	model, err := scripted.Start(func(r *scripted.Request) (reply scripted.Reply) {
		for tag, script := range o.scripts.Range {
			if strings.Contains(r.Brief(), tag.(string)) {
				return script.(scripted.Script)(r)
			}
		}
		return scripted.HTTPError(400, "no script for this task")
	})
	require.NoError(t, err)
	t.Cleanup(func() { model.Close() })
	bin, err := binaries()
	require.NoError(t, err)
	o.Fleet, err = fleet.Start(context.Background(), fleet.Options{
		Bin: bin, Dir: t.TempDir(), Config: model.Config(scripted.Chat) + assistant, Replicas: map[string]int{"gateway": 3},
	})
	require.NoError(t, err)
	t.Cleanup(o.Stop)

	// Most of these wait, so they all run at once whatever -parallel is.
	var stories sync.WaitGroup
	for name, story := range map[string]func(*testing.T){
		"the weekly report is carried out":              o.weeklyReport,
		"a desktop serves only its owner":               o.onlyItsOwner,
		"a call survives its gateway":                   o.survivesItsGateway,
		"a call that loses its desktop is not repeated": o.losesItsDesktop,
		"cancelling a task stops its call":              o.cancelling,
		"the newest desktop takes over":                 o.takingOver,
	} {
		stories.Go(func() { t.Run(name, story) })
	}
	stories.Wait()
}

// weeklyReport's model makes the chart and the summary from what it has read.
func (o *office) weeklyReport(t *testing.T) {
	p := o.hire(t, "default", "reporter")
	p.logIn()
	p.put("Documents/week-14.csv", "day,sales\r\nMon,40\r\nTue,90\r\nWed,170\r\n", 0o644)
	p.run(p.program, "desktop", "grant", "screen", "clipboard")
	p.join(1, "app/wait_for_window")
	var sales []int
	var total int
	id := p.submit(func(r *scripted.Request) scripted.Reply {
		var last struct {
			Path, Content string
			Entries       []struct{ Name string }
		}
		_ = json.Unmarshal([]byte(r.LastResult()), &last)
		switch r.Step() {
		case 0:
			assert.True(t, r.Offers("desktop__file_list"), r.System)
			return scripted.Call("desktop__file_list", scripted.Args{"path": "~/Documents"})
		case 1:
			return scripted.Call("desktop__file_read", scripted.Args{"path": last.Path + "/" + last.Entries[0].Name})
		case 2:
			for _, row := range strings.Fields(last.Content)[1:] {
				amount, _ := strconv.Atoi(strings.Split(row, ",")[1])
				sales, total = append(sales, amount), total+amount
			}
			return scripted.Call("desktop__file_write", scripted.Args{"path": "~/Desktop/sales.png", "content": chart(sales...), "encoding": "base64"})
		case 3:
			return scripted.Call("desktop__app_open", scripted.Args{"path": last.Path})
		case 4:
			return scripted.Call("desktop__app_wait_for_window", scripted.Args{"title": "sales.png", "timeout": 100})
		case 5:
			return scripted.Call("desktop__screenshot_capture", scripted.Args{})
		case 6:
			assert.True(t, slices.ContainsFunc(r.Messages, func(m scripted.Message) bool { return m.Images == 1 }), "the model sees the screen")
			return scripted.Call("desktop__clipboard_write", scripted.Args{"text": fmt.Sprintf("Sales this week: %d", total)})
		case 7:
			return scripted.Call("desktop__notification_send", scripted.Args{"title": "Your weekly report is ready"})
		}
		return scripted.Text("The chart is open and the summary is on the clipboard.")
	})
	var asked []string
	results := p.attend(id, func(wait *harnessv1.Wait) bool {
		asked = append(asked, strings.TrimPrefix(wait.Tool, "desktop__"))
		if wait.Tool == "desktop__file_write" {
			assert.NoFileExists(t, p.at("Desktop/sales.png"), "nothing happens before its approval")
		}
		return true
	})
	assert.Equal(t, []string{"file_list", "file_read", "file_write", "app_open", "screenshot_capture", "clipboard_write", "notification_send"}, asked)
	require.Len(t, results, 8)
	for _, result := range results {
		assert.False(t, result.IsError, result.Output)
		assert.Equal(t, harnessv1.Effect_EFFECT_EXTERNAL, result.Effect)
		assert.Contains(t, p.get(".pi-harness-desktop/audit.jsonl"), fmt.Sprintf(`"task":%q,"call_id":%q`, id, result.CallId))
	}
	assert.Equal(t, "Sales this week: 300", p.clipboard())
	p.await("the chart on the screen", func() bool { return p.barPixels(p.call("screenshot/capture", nil)) == 40*300 })
	p.awaitNotification("Your weekly report is ready")
}

func (o *office) onlyItsOwner(t *testing.T) {
	owner := o.hire(t, "default", "owner")
	owner.join(1, "")
	write := errand("file_write", scripted.Args{"path": "~/Desktop/a", "content": "x"})
	tasks := map[*person]string{}
	for _, other := range []*person{o.hire(t, "default", "colleague"), o.hire(t, "elsewhere", "owner")} {
		tasks[other] = other.submit(func(r *scripted.Request) scripted.Reply {
			assert.False(t, r.Offers("desktop__file_write"))
			return write(r)
		})
	}
	for other, id := range tasks {
		assert.Contains(t, other.attend(id, other.never)[0].Output, "no desktop is attached for "+other.name)
	}
	id := owner.submit(write)
	assert.True(t, owner.attend(id, func(*harnessv1.Wait) bool {
		_, err := o.Client.Tasks.ApproveTask(t.Context(), &harnessv1.DecideRequest{Id: id})
		assert.ErrorContains(t, err, "only they can approve it", "not even an admin can")
		return false
	})[0].IsError)
	assert.Empty(t, owner.get(".pi-harness-desktop/audit.jsonl"))

	outside := errand("file_read", scripted.Args{"path": "~/.pi-harness-desktop/desktop.yaml"})
	result := owner.attend(owner.submit(outside), func(*harnessv1.Wait) bool { return true })[0]
	assert.Contains(t, result.Output, "does not lead into a folder that may be used", "an approval widens nothing")
}

func (o *office) survivesItsGateway(t *testing.T) {
	p := o.hire(t, "default", "survivor")
	p.join(2, "shell/exec")
	id := p.submit(errand("shell_exec", scripted.Args{"args": []string{"sleep", "4"}}))
	p.await("the call", func() bool { return p.started() == 1 })
	o.Of("gateway")[2].Kill()
	require.NoError(t, o.Of("gateway")[2].Start())
	assert.Contains(t, p.attend(id, p.never)[0].Output, `"exit_code":0`)
	assert.Equal(t, 1, p.started())
	p.awaitFleet("joined")
}

func (o *office) losesItsDesktop(t *testing.T) {
	p := o.hire(t, "default", "traveller")
	p.join(1, "shell/exec")
	sleep := scripted.Call("desktop__shell_exec", scripted.Args{"args": []string{"sleep", "99"}, "timeout": 100})
	id := p.submit(scripted.Steps(sleep, sleep, scripted.Text("Done.")))
	p.await("the call", func() bool { return p.started() == 1 })
	require.NoError(t, p.daemon.Process.Signal(syscall.SIGKILL))
	_ = p.daemon.Wait()
	p.join(1, "shell/exec")
	var asked string
	results := p.attend(id, func(wait *harnessv1.Wait) bool { asked = wait.Message; return false })
	assert.True(t, results[0].OutcomeUnknown, results[0].Output)
	assert.Contains(t, asked, "could repeat its effect")
	assert.Equal(t, 1, p.started())
}

func (o *office) cancelling(t *testing.T) {
	p := o.hire(t, "default", "impatient")
	p.join(1, "shell/exec")
	id := p.submit(errand("shell_exec", scripted.Args{"args": []string{"sleep", "99"}, "timeout": 100}))
	p.await("the call", func() bool { return p.started() == 1 })
	_, err := p.api.Tasks.CancelTask(t.Context(), &harnessv1.CancelTaskRequest{Id: id})
	require.NoError(t, err)
	p.await("its cancellation", func() bool { return strings.Contains(p.get(".pi-harness-desktop/audit.jsonl"), "-32800") })
}

func (o *office) takingOver(t *testing.T) {
	old, newer := o.hire(t, "default", "mover"), o.hire(t, "default", "mover")
	old.join(0, "file/write")
	newer.join(1, "file/write")
	old.awaitFleet("another desktop has attached")
	old.attend(old.submit(errand("file_write", scripted.Args{"path": "~/Desktop/a", "content": "x"})), old.never)
	assert.Equal(t, []string{"", "x"}, []string{old.get("Desktop/a"), newer.get("Desktop/a")})
}
