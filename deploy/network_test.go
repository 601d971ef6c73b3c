package deploy

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	networkingv1 "k8s.io/api/networking/v1"
)

// An end of a connection is a pod, or else an address outside the cluster.
type end struct {
	namespace, labels map[string]string
	address           netip.Addr
}

func podIn(namespace string, labels map[string]string) end {
	return end{namespace: map[string]string{"kubernetes.io/metadata.name": namespace}, labels: labels}
}

func (e end) ours() bool { return e.namespace["kubernetes.io/metadata.name"] == "pi-harness" }

func (e end) is(peer networkingv1.NetworkPolicyPeer) bool {
	if block := peer.IPBlock; block != nil {
		holds := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(e.address) }
		return holds(block.CIDR) && !slices.ContainsFunc(block.Except, holds)
	}
	inNamespace := e.ours()
	if peer.NamespaceSelector != nil {
		inNamespace = e.namespace != nil && selects(peer.NamespaceSelector, e.namespace)
	}
	return inNamespace && (peer.PodSelector == nil || selects(peer.PodSelector, e.labels))
}

// permits says whether the policies on one end let it talk to the other in that direction.
func (m manifests) permits(direction networkingv1.PolicyType, own, other end, port int) bool {
	isolated, allowed := false, false
	rule := func(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) {
		hasPort := slices.ContainsFunc(ports, func(p networkingv1.NetworkPolicyPort) bool { return p.Port.IntValue() == port })
		allowed = allowed || (len(peers) == 0 || slices.ContainsFunc(peers, other.is)) && (len(ports) == 0 || hasPort)
	}
	for _, p := range ofKind[*networkingv1.NetworkPolicy](m) {
		if !own.ours() || !selects(&p.Spec.PodSelector, own.labels) || !slices.Contains(p.Spec.PolicyTypes, direction) {
			continue
		}
		isolated = true
		if direction == networkingv1.PolicyTypeIngress {
			for _, r := range p.Spec.Ingress {
				rule(r.From, r.Ports)
			}
		} else {
			for _, r := range p.Spec.Egress {
				rule(r.To, r.Ports)
			}
		}
	}
	return allowed || !isolated
}

// reach works out, from the manifests alone, which of these ports something can connect to.
func (m manifests) reach(from string) (reached []string) {
	ends := map[string]end{
		"stranger": podIn("other", map[string]string{nameLabel: "orchestrator", "app.kubernetes.io/part-of": "pi-harness"}),
		"mirror":   podIn("other", map[string]string{"pi-harness/open-to-commands": "true"}),
		"registry": podIn("other", map[string]string{"pi-harness/package-registry": "true"}),
		"monitor":  {namespace: map[string]string{"pi-harness/monitoring": "true"}},
		"public":   {address: netip.MustParseAddr("203.0.113.7")},
		"private":  {address: netip.MustParseAddr("10.1.2.3")},
		"link":     {address: netip.MustParseAddr("169.254.7.7")},
	}
	for name, pod := range m.pods() {
		ends[name] = podIn("pi-harness", pod.Labels)
	}
	for name, ports := range map[string][]int{
		"gateway": {7420, 9090}, "orchestrator": {9090}, "executor": {7422, 9090}, "checkpoint": {7421, 9090},
		"postgres": {5432}, "nats": {4222, 6222, 8222}, "jaeger": {4318, 16686},
		"mirror": {80}, "registry": {8081}, "public": {22, 80, 443}, "private": {443, 5432}, "link": {80, 443},
	} {
		for _, port := range ports {
			source := ends[from]
			if to, there := ends[name]; there && (source.ours() || to.ours()) &&
				m.permits(networkingv1.PolicyTypeEgress, source, to, port) && m.permits(networkingv1.PolicyTypeIngress, to, source, port) {
				reached = append(reached, fmt.Sprintf("%s:%d", name, port))
			}
		}
	}
	return reached
}

func TestPoliciesAllowTheFlowsThatAreNeededAndNoOthers(t *testing.T) {
	dev := render(t, "dev")
	for from, want := range map[string][]string{
		"gateway":      {"checkpoint:7421", "nats:4222", "jaeger:4318", "public:443"},
		"orchestrator": {"checkpoint:7421", "nats:4222", "jaeger:4318", "executor:7422", "public:443"},
		"checkpoint":   {"checkpoint:7421", "nats:4222", "jaeger:4318", "postgres:5432", "private:5432"},
		"executor":     {"checkpoint:7421", "jaeger:4318", "registry:8081", "public:22", "public:443"},
		"executor-go":  {"checkpoint:7421", "jaeger:4318", "registry:8081", "public:22", "public:443"},
		"postgres":     nil,
		"nats":         nil,
		"jaeger":       nil,
		"stranger":     {"gateway:7420"},
		"monitor":      {"gateway:7420", "gateway:9090", "orchestrator:9090", "executor:9090", "checkpoint:9090"},
	} {
		assert.ElementsMatch(t, want, dev.reach(from), from)
	}
	assert.Equal(t, []string{"nats:6222"}, render(t, "production").reach("nats"))
}

func TestSharedNetworkTakesTheInternetFromExecutors(t *testing.T) {
	assert.ElementsMatch(t, []string{"checkpoint:7421", "mirror:80"}, render(t, "production", "shared-network").reach("executor-go"))
}
