package chaos

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The campaign's workloads. Their scripts look only at the request, and their files do not depend on the job's name.
var workloads = map[string]workload{
	"appends": appends, "external": external, "contract": underContract, "push": pushed,
	"merge": merged, "decline": declined, "rollback": rolledBack,
	"fork": forked, "second attempt": attemptedTwice, "mcp": overMCP, "worker": outsourced,
}

var done = scripted.Text("Done.")

func solo(script scripted.Script) work {
	return work{spec: &harnessv1.TaskSpec{Pipeline: "solo", Acceptance: []string{"test -s log"}}, script: script}
}

// appendTwice leaves time for a fault between two halves of one call.
func appendTwice(word string) scripted.Reply {
	return scripted.Bash(fmt.Sprintf("echo %s-begun >> log; sleep 0.1; echo %[1]s-ended >> log", word))
}

func appends(w *world, _ string) work {
	return solo(scripted.Steps(
		appendTwice("first").And("write", scripted.Args{"path": "notes", "content": "head\n"}),
		scripted.Bash("head -c 300000 /dev/urandom > large; cksum < large > large.sum"),
		scripted.Call("edit", scripted.Args{"path": "notes", "edits": []scripted.Args{{"oldText": "head\n", "newText": "head\ntail\n"}}}),
		scripted.Call("read", `{"path":"log"}`).And("read", `{"path":"notes"}`),
		scripted.Bash(fmt.Sprintf("setsid %s >/dev/null 2>&1 & echo third >> log", w.stray)),
		// The large file, which is in the bucket if there is one, stays in the patch unless it is whole.
		scripted.Bash("cksum < large | cmp - large.sum && rm large large.sum"),
		appendTwice("last"), done))
}

// persistently makes an external call, and makes it again under a new id for as long as its outcome is unknown.
// Then it does what the function asks for, given the last result, and finishes.
func persistently(call scripted.Reply, then func(result string) scripted.Reply) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		switch result := r.LastResult(); {
		case r.Step() == 0:
			return appendTwice("before")
		case r.Step() == 1 || strings.Contains(result, "may or may not have taken effect"):
			return call
		case strings.Contains(result, "wrapped up"):
			return done
		default:
			return then(result)
		}
	}
}

func (w *world) online(command string) scripted.Reply {
	return scripted.Call("bash", scripted.Args{"command": command, "network": []string{w.outside.host()}})
}

// external has no contract. Its call also appends a line, which has to be kept if the call is, and undone otherwise.
func external(w *world, job string) work {
	call := w.online("echo sent >> log; sleep 0.3; " + w.outside.curl("POST", job, "effect-mail") + " && sleep 0.5; code=$?; echo ran-through; exit $code")
	return solo(persistently(call, func(result string) scripted.Reply {
		// A call that meets a full disk cannot be run again, so its result says that its line is not there.
		if strings.Contains(result, "ran-through") && !strings.Contains(result, "executor lost whatever") && !strings.Contains(result, "No space left") {
			return scripted.Bash("echo wrapped up")
		}
		return scripted.Bash("echo sent >> log; echo wrapped up")
	}))
}

// forked goes back to before its external call, which the fork's model then asks for again.
func forked(w *world, job string) work {
	parent := external(w, job)
	parent.forkAt = 1
	return parent
}

// outsourced is served by an outside worker.
func outsourced(w *world, job string) work {
	remote := external(w, job)
	remote.spec.Pipeline = "outsourced"
	return remote
}

func overMCP(_ *world, job string) work {
	return solo(persistently(scripted.Call("mcp__outside__send", scripted.Args{"effect": "effect-message", "job": job}), wrapUp))
}

func wrapUp(string) scripted.Reply { return scripted.Bash("echo after >> log; echo wrapped up") }

// attemptedTwice has a coder that declines after an external call, and a second that makes the call in other words.
func attemptedTwice(w *world, job string) work {
	send := w.outside.curl("POST", job, "effect-invoice")
	coder := func(r *scripted.Request) scripted.Reply {
		if strings.Contains(r.Brief(), "# Your part\n\nFIRST") {
			return scripted.Steps(w.online(send), scripted.Call("decline", scripted.Args{"reason": "It cannot be done."}))(r)
		}
		return scripted.Steps(w.online("true; "+send), scripted.Bash("echo second >> log"), done)(r)
	}
	return work{
		spec:   &harnessv1.TaskSpec{Pipeline: "hasty", Acceptance: []string{"grep -q . log"}},
		script: scripted.ByAgent(map[string]scripted.Script{"planner": scripted.Steps(handOut("FIRST"), handOut("SECOND")), "coder": coder}),
	}
}

func underContract(_ *world, job string) work {
	return solo(persistently(scripted.Call("deploy", scripted.Args{"effect": "effect-release", "job": job}), wrapUp))
}

func pushed(w *world, _ string) work {
	push := solo(scripted.Steps(appendTwice("only"), done))
	push.spec.Source = &harnessv1.Source{Git: &harnessv1.GitRemote{Url: w.outside.remote(), Push: true}}
	return push
}

var order = regexp.MustCompile("(?m)^# Your part\n\n(RUN|DECLINE|FAIL) (.*)$")

func handOut(orders ...string) (reply scripted.Reply) {
	for _, spec := range orders {
		reply = reply.And("handoff", scripted.Args{"to": "coder", "spec": spec})
	}
	return reply
}

// team has coders that follow their orders. One with no order, as when it resolves or repairs, runs `otherwise`.
func team(spec *harnessv1.TaskSpec, otherwise string, plans ...scripted.Reply) work {
	return work{spec: spec, script: scripted.ByAgent(map[string]scripted.Script{
		"planner":  scripted.Steps(plans...),
		"reviewer": scripted.Steps(scripted.Call("verdict", scripted.Args{"approve": true})),
		"coder": func(r *scripted.Request) scripted.Reply {
			match := order.FindStringSubmatch(r.Brief())
			switch {
			case r.Step() > 0 && match != nil && match[1] == "DECLINE":
				return scripted.Call("decline", scripted.Args{"reason": "It cannot be done."})
			case r.Step() > 0 && match != nil && match[1] == "FAIL":
				return scripted.Call("read", `{"path":"missing"}`)
			case r.Step() > 0:
				return done
			case match == nil:
				return scripted.Bash(otherwise)
			}
			return scripted.Bash(match[2])
		},
	})}
}

func merged(*world, string) work {
	return team(&harnessv1.TaskSpec{Acceptance: []string{"cat a b c && grep -q resolved shared"}},
		"sed -i '/^[<=>|]/d' shared; echo resolved >> shared",
		handOut("RUN echo a >> a; echo left >> shared", "RUN echo b >> b; echo right >> shared", "RUN echo c >> c"))
}

// declined has one coder that declines and one that gets stuck, which raises an alert.
func declined(*world, string) work {
	return team(&harnessv1.TaskSpec{Acceptance: []string{"test -s kept && test -s instead"}}, "false",
		handOut("RUN echo kept >> kept", "DECLINE echo dropped >> dropped", "FAIL echo lost >> lost"), handOut("RUN echo instead >> instead"))
}

// rolledBack first plans two changes that fail together and that no repair puts right.
func rolledBack(*world, string) work {
	return team(&harnessv1.TaskSpec{Pipeline: "hasty", Acceptance: []string{"test $(ls | wc -l) -eq 1"}}, "echo futile >> a",
		handOut("RUN echo a >> a", "RUN echo b >> b"), handOut("RUN echo alone >> alone"))
}
