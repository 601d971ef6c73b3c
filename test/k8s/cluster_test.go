//go:build k8s

// Package k8s tests the shipped manifests on real pods. `make k8s-test` makes the cluster and runs it.
package k8s

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	piharness "github.com/piharness/pi-harness/clients/go"
)

const (
	built    = "../../dist/k8s-test"
	patience = 5 * time.Minute

	standIns = `images:
  - {name: postgres, newName: localhost/postgres, newTag: test}
  - {name: nats, newName: localhost/nats, newTag: test}
  - {name: jaegertracing/jaeger, newName: localhost/jaeger, newTag: test}
`
)

var (
	services   = []string{"gateway", "orchestrator", "executor", "checkpoint"}
	gatewayURL = "http://" + os.Getenv("CLUSTER_HOST") + ":30420"
	fixtureURL = "http://" + os.Getenv("CLUSTER_HOST") + ":30421"
	// web keeps no connection, since the pod at the other end may be gone.
	web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
)

func TestMain(m *testing.M) {
	load := strings.Fields(os.Getenv("CLUSTER_LOAD"))
	if len(load) == 0 {
		log.Fatal("these tests delete namespaces, and run only in a cluster of their own: use `make k8s-test`")
	}
	archives, _ := filepath.Glob(built + "/*.tar")
	for _, archive := range archives {
		if output, err := exec.Command(load[0], append(load[1:], archive)...).CombinedOutput(); err != nil {
			log.Fatalf("load %s: %v\n%s", archive, err, output)
		}
	}
	os.Exit(m.Run())
}

// An installation is one overlay, running.
type installation struct {
	*piharness.Client
	token, gitPassword string
}

// install follows docs/kubernetes.md, and removes the namespace when the test ends.
func install(t *testing.T, overlay string, env ...string) *installation {
	in := &installation{gitPassword: rand.Text()}
	t.Cleanup(func() {
		if t.Failed() {
			describe(t)
		}
		start := time.Now()
		kubectl(t, "delete", "namespace", "pi-harness", "--timeout", patience.String())
		t.Logf("the namespace was gone after %.0f s", time.Since(start).Seconds())
	})
	secrets := exec.Command("../../deploy/k8s/create-secrets", overlay, "SCRIPTED_KEY")
	secrets.Env = append(append(os.Environ(), env...), "SCRIPTED_KEY="+rand.Text())
	run(t, secrets)
	// A Secret that is made from a file has the newline of that file.
	kubectl(t, "create", "secret", "generic", "tools", "--from-literal", "GIT_PASSWORD="+in.gitPassword+"\n")
	in.token = secret(t, "admin", "token")

	start := time.Now()
	apply(t, overlay)
	var err error
	in.Client, err = piharness.Dial(gatewayURL, in.token)
	require.NoError(t, err)
	t.Cleanup(func() { _ = in.Close() })
	settle(t)
	t.Logf("every pod was ready %.0f s after kubectl apply", time.Since(start).Seconds())
	assert.Equal(t, "0", kubectl(t, "get", "pods", "--output", `go-template=0{{range .items}}{{range .status.containerStatuses}}{{if .restartCount}} {{.lastState}}{{end}}{{end}}{{end}}`),
		"replicas that start together, and before their database, should not crash")
	return in
}

// apply fails on any warning, such as Pod Security's.
func apply(t *testing.T, name string) {
	dir := t.TempDir()
	manifests, err := filepath.Abs("manifests/" + name)
	require.NoError(t, err)
	manifests, err = filepath.Rel(dir, manifests)
	require.NoError(t, err)
	text := fmt.Sprintf("resources: [%q]\n", manifests)
	if os.Getenv("CLUSTER_KIND") == "namespaces" {
		text += standIns
	}
	require.NoError(t, os.WriteFile(dir+"/kustomization.yaml", []byte(text), 0o644))
	run(t, exec.Command("kubectl", "apply", "--kustomize", dir, "--warnings-as-errors"))
}

// settle waits until every workload has all the pods that it should, and no others.
func settle(t *testing.T) {
	t.Helper()
	const unsettled = `go-template={{range .items}}
		{{- if eq .kind "Pod"}}{{if .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}
		{{- else if eq .kind "HorizontalPodAutoscaler"}}{{if lt (or .status.currentReplicas 0) .spec.minReplicas}}{{.metadata.name}} {{end}}
		{{- else if ne (print .metadata.generation .spec.replicas .spec.replicas .spec.replicas)
			(print .status.observedGeneration .status.replicas .status.updatedReplicas .status.availableReplicas)}}{{.metadata.name}} {{end}}
		{{- end}}`
	eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, kubectl(c, "get", "horizontalpodautoscalers,deployments,statefulsets,pods", "--output", unsettled))
	})
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, time.Second)
}

func run(t require.TestingT, command *exec.Cmd) string {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.Output()
	require.NoError(t, err, "%s\n%s\n%s", command, output, &stderr)
	return strings.TrimSpace(string(output))
}

func kubectlCommand(args ...string) *exec.Cmd {
	return exec.Command("kubectl", append([]string{"--namespace", "pi-harness"}, args...)...)
}

func kubectl(t require.TestingT, args ...string) string { return run(t, kubectlCommand(args...)) }

func secret(t *testing.T, name, key string) string {
	value, err := base64.StdEncoding.DecodeString(kubectl(t, "get", "secret", name, "--output", "jsonpath={.data."+key+"}"))
	require.NoError(t, err)
	return string(value)
}

// pods names the pods of a service that are not being deleted. For executors it is those of the default pool.
func pods(t require.TestingT, service string) []string {
	return podsWith(t, "app.kubernetes.io/name="+service+",pi-harness/pool notin (go, node)")
}

func podsWith(t require.TestingT, selector string) []string {
	names := strings.Fields(kubectl(t, "get", "pods", "--selector", selector, "--output",
		`go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}`))
	require.NotEmpty(t, names, selector)
	return names
}

// fromPod gets a path from one of a pod's ports, through the API server.
func fromPod(t require.TestingT, pod, port, path string) string {
	return kubectl(t, "get", "--raw", "/api/v1/namespaces/pi-harness/pods/"+pod+":"+port+"/proxy"+path)
}

// metric adds up one pod's series of that name.
func metric(t require.TestingT, pod, name string) (sum float64) {
	for line := range strings.Lines(fromPod(t, pod, "9090", "/metrics")) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			fields := strings.Fields(line)
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			require.NoError(t, err)
			sum += value
		}
	}
	return sum
}

func request(ctx context.Context, t require.TestingT, method, url, token, body string) []byte {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	require.NoError(t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	response, err := web.Do(req)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s %s: %s", method, url, answer)
	return answer
}

func fromFixture(t *testing.T, path string) []byte {
	return request(t.Context(), t, "GET", fixtureURL+path, "", "")
}

func describe(t *testing.T) {
	for _, args := range [][]string{
		{"get", "pods", "--output", "wide"},
		{"get", "events", "--field-selector", "type=Warning,reason!=FailedGetResourceMetric,reason!=FailedComputeMetricsReplicas"},
		{"logs", "--selector", "app.kubernetes.io/name", "--prefix", "--tail", "25"},
	} {
		output, _ := kubectlCommand(args...).CombinedOutput()
		t.Logf("kubectl %s\n%s", args, output)
	}
}
