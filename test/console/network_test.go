package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// faultyLink is a proxy between one browser and the site, which can hold requests up and lose replies.
type faultyLink struct {
	held      atomic.Pointer[heldRequests]
	losePosts atomic.Bool
}

type heldRequests struct {
	part    string
	release chan struct{}
}

// hold keeps back the requests whose path has a part, until the returned function is called.
func (l *faultyLink) hold(part string) (release func()) {
	held := &heldRequests{part, make(chan struct{})}
	l.held.Store(held)
	return func() { close(held.release) }
}

// throughLink signs a new browser in through a link of its own.
func throughLink(t *testing.T) (*tab, *faultyLink) {
	l, proxy := new(faultyLink), proxyTo(func() string { return front })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if held := l.held.Load(); held != nil && strings.Contains(r.URL.Path, held.part) {
			select {
			case <-held.release:
			case <-t.Context().Done():
			}
		}
		if r.Method == http.MethodPost && l.losePosts.Load() {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	b := newTab(t)
	b.visit(strings.Replace(link(t, site, site.Token), "http://"+front, server.URL, 1))
	b.see("h1", "Tasks")
	return b, l
}

func TestAServerThatHangsIsNotShownAsRunning(t *testing.T) {
	t.Parallel()
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Think for ever", func(r *scripted.Request) scripted.Reply {
		return held(r, nil, scripted.Text("Done."))
	})})
	cancelAtEnd(t, id)
	b, link := throughLink(t)
	b.goTo("/tasks/" + id)
	b.see(".title", "running")
	recovered := link.hold("/")
	b.see(".title", "unknown")
	b.see(".alert", "The server has not answered since")
	recovered()
	b.see(".title", "running")
	b.seeNo(".alert", "not answered")
}

func TestANewTaskSurvivesALostReplyAndLeavingTheForm(t *testing.T) {
	t.Parallel()
	goal := scriptedGoal("Lose my reply", scripted.Steps(scripted.Text("Done.")))
	count := func() int {
		page, err := site.Client.Tasks.ListTasks(t.Context(), &harnessv1.ListTasksRequest{Search: goal})
		require.NoError(t, err)
		return len(page.GetTasks())
	}
	b, link := throughLink(t)
	b.click("a", "New task")
	b.set("goal", goal)
	b.set("pipeline", "solo")
	b.click("nav a", "Inbox")
	b.see("h1", "Inbox")
	b.do("window.old = true, location.reload()")
	b.await("!window.old")
	b.click("a", "New task")
	b.await(`document.querySelector("[name=pipeline]").value === "solo"`)

	link.losePosts.Store(true)
	for range 2 {
		b.click("button", "Submit task")
		b.see("form[aria-busy=false] .alert", "may or may not have taken this")
	}
	require.Equal(t, 1, count(), "sending it again unchanged makes no second task")
	link.losePosts.Store(false)
	b.set("goal", goal+" Edited.")
	b.click("button", "Submit task")
	b.see("h1", goal+" Edited.")
	require.Equal(t, 2, count())
	b.click("a", "New task")
	b.await(`document.querySelector("[name=goal]").value === ""`)
}
