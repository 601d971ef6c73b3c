package console

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestTheLinkThatServePrintsSignsInOnceAndLeavesNoToken(t *testing.T) {
	t.Parallel()
	var printed string
	if *balanced {
		printed = link(t, site, site.Token) // Only `serve` prints one by itself.
	}
	require.Eventually(t, func() bool {
		printed = cmp.Or(printed, regexp.MustCompile(`http://\S+#sign-in=\w+`).FindString(site.Processes[0].Log()))
		return printed != ""
	}, patience, 10*time.Millisecond)
	b := newTab(t)
	b.visit(printed)
	b.see(".who", "admin")
	require.NotContains(t, site.Processes[0].Log(), site.Token)
	require.NotContains(t, eval[string](b, "navigation.entries().map(entry => entry.url).join()"), "sign-in")
	for _, url := range b.requests() {
		require.True(t, strings.HasPrefix(url, "http://"+front+"/"), url)
		require.NotContains(t, url, site.Token)
	}
	require.Empty(t, eval[string](b, `document.cookie + Object.values(localStorage).join("")`))

	second := b.sibling()
	second.visit("http://" + front + "/#/audit")
	second.see("h1", "Audit")
	second.click("button", "Sign out")
	b.see("button", "Sign in")

	late := newTab(t)
	late.visit(printed)
	late.see(".alert", "has been used")
	late.set("token", "wrong")
	late.click("button", "Sign in")
	late.see(".alert", "does not know that token")
	late.set("token", " "+site.Token)
	late.click("button", "Sign in")
	late.see("h1", "Tasks")

	// Only the fragment changes when a link is pasted into the sign-in page.
	late.click("button", "Sign out")
	late.see("button", "Sign in")
	late.do(fmt.Sprintf("location.href = %q", link(t, site, site.Token)))
	late.see("h1", "Tasks")
}

func TestAViewerOfAnotherTenantSeesNothingAndARevokedTokenIsSignedOut(t *testing.T) {
	t.Parallel()
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Private", scripted.Steps(scripted.Text("Done.")))})
	made, err := site.Client.Access.CreateToken(t.Context(), &harnessv1.CreateTokenRequest{Name: "guest", Tenant: "other", Role: "viewer"})
	require.NoError(t, err)
	for _, view := range []string{"progress", "matches", "waste", "steps/1?session=coder-1"} {
		for token, want := range map[string]int{"": http.StatusUnauthorized, made.GetSecret(): http.StatusNotFound} {
			request, err := http.NewRequest(http.MethodGet, "http://"+front+"/console/api/tasks/"+id+"/"+view, nil)
			require.NoError(t, err)
			request.Header.Set("Authorization", "Bearer "+token)
			response, err := http.DefaultClient.Do(request)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.Equal(t, want, response.StatusCode, view)
		}
	}
	b := signedIn(t, site, made.GetSecret())
	b.see(".empty", "No tasks yet")
	require.NotContains(t, eval[string](b, "document.body.innerText"), "New task")
	b.goTo("/tasks/" + id)
	b.see(".alert", id)
	_, err = site.Client.Access.RevokeToken(t.Context(), &harnessv1.RevokeTokenRequest{Id: made.GetToken().GetId()})
	require.NoError(t, err)
	b.see(".sign-in .alert", "revoked")
}

func TestMarkupAndEscapeCodesStayText(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=window.ran=1><script>window.ran=1<script>`
	const hostile, shown = markup + "\x1b[2J\x1b]0;title\a\u202e", markup + `\x1b[2J\x1b]0;title\x07\u202e`
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal(hostile, scripted.Steps(
		scripted.Call("write", scripted.Args{"path": hostile, "content": hostile + "\n"}).And("read", scripted.Args{"path": hostile}).Saying(hostile).Thought(hostile),
		scripted.Bash("cat ./*; : publish '"+hostile+"'").And(markup, "{"+hostile),
		scripted.Text(hostile)))})
	b := signedIn(t, site, site.Token)
	check := func(selector, text string) {
		t.Helper()
		b.see(selector, text)
		require.False(t, eval[bool](b, `Boolean(window.ran || document.querySelector("main img, main script") || /[\x1b\x07\u202e]/.test(document.body.textContent))`))
	}
	check("a.goal", shown)
	b.goTo("/inbox")
	card := ".approval:has(a[href$='" + id + "'])"
	check(card+" dd", shown)
	b.click(card+" button", "Approve")
	require.Equal(t, harnessv1.TaskState_TASK_STATE_SUCCEEDED, finish(t, id).GetState())

	b.goTo("/tasks/" + id + "/steps/coder-1/1")
	for _, selector := range []string{"h1", ".told", ".reasoning", ".chip", ".call dd", ".call .output", ".patch .added", ".markdown", ".step-row"} {
		check(selector, shown)
	}
	b.click("summary", "Prompt")
	check(".message", shown)
	for view, selector := range map[string]string{"steps/coder-1/2": ".call .output", "tree": ".leaf", "timeline": "td", "cost": "td", "review": ".path"} {
		b.goTo("/tasks/" + id + "/" + view)
		check(".tab."+strings.Split(view, "/")[0]+" "+selector, markup)
	}
	b.goTo("/audit")
	check("td", "script")
	b.goTo("/tasks/" + markup)
	check(".alert", "")

	// Even a fault in the console could not make markup of a string.
	b.provoked = []string{"require-trusted-types-for"}
	require.Equal(t, "TypeError", eval[string](b, `(() => { try { document.body.innerHTML = "<b>"; } catch (error) { return error.name; } })()`))

	for _, args := range [][]string{{"show"}, {"events"}, {"diff", "--stat"}, {"trace"}, {"trace", "--step", "2"}, {"trace", "--view", "tree"},
		{"trace", "--view", "timeline"}, {"trace", "--view", "cost"}, {"trace", "--json"}} {
		printed := output(t, command(site, append(args, id)...))
		require.Contains(t, printed, "img src", args)
		require.NotRegexp(t, "[\x1b\a\u202e]", printed, args)
	}
}

func TestAnotherOriginCannotActThroughASignedInBrowser(t *testing.T) {
	t.Parallel()
	id := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Wait for a person", scripted.Steps(scripted.Bash("echo publish"), scripted.Text("Done.")))})
	b := signedIn(t, site, site.Token)
	b.goTo("/tasks/" + id)
	b.see(".approval", "echo publish")

	// The same host on another port is the nearest that another origin can be: it would share cookies.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html><body></body></html>") }))
	defer other.Close()
	page := b.sibling()
	page.provoked = []string{"Cross-Origin Request Blocked", "frame-ancestors"}
	page.visit(other.URL)
	base := "http://" + front
	require.Equal(t, []string{"opaque", "refused", "refused", "refused", "form sent", "no token"}, eval[[]string](page, fmt.Sprintf(`(async (base, approve) => {
		const attempt = (url, options) => fetch(url, {credentials: "include", ...options}).then((reply) => reply.type, () => "refused");
		const frame = (properties) => new Promise((loaded) => document.body.append(Object.assign(document.createElement("iframe"), {onload: loaded}, properties)));
		const results = [
			await attempt(approve, {method: "POST", mode: "no-cors", body: "{}"}),
			await attempt(approve, {method: "POST", headers: {Authorization: "Bearer x"}, body: "{}"}),
			await attempt(base + "/v1/tasks"),
			await attempt(base + "/console/api/links", {method: "POST"}),
		];
		await frame({name: "sink"});
		const sink = document.querySelector("iframe");
		await new Promise((sent) => {
			sink.onload = sent;
			document.body.appendChild(Object.assign(document.createElement("form"), {action: approve, method: "POST", target: "sink"})).submit();
		});
		results.push("form sent");
		sink.remove();
		await frame({src: base + "/#/inbox"});
		const tabs = new BroadcastChannel("session");
		tabs.postMessage({wanted: true});
		results.push(await new Promise((done) => { tabs.onmessage = () => done("token"); setTimeout(done, 500, "no token"); }));
		return results;
	})(%q, %q)`, base, base+"/v1/tasks/"+id+":approve")))
	require.NotContains(t, page.requests(), base+"/console/main.js", "the console ran in a frame")

	// A link from elsewhere does not switch the session to its maker's.
	made, err := site.Client.Access.CreateToken(t.Context(), &harnessv1.CreateTokenRequest{Name: "stranger", Tenant: "strangers", Role: "admin"})
	require.NoError(t, err)
	page.visit(link(t, site, made.GetSecret()))
	page.see(".who", "admin · default")

	task, err := site.Client.Tasks.GetTask(t.Context(), &harnessv1.GetTaskRequest{Id: id})
	require.NoError(t, err)
	require.Len(t, task.GetWaits(), 1)
	page.goTo("/tasks/" + id)
	page.click(".approval button", "Approve")
	require.Equal(t, harnessv1.TaskState_TASK_STATE_SUCCEEDED, finish(t, id).GetState())
}
