// Package deploy checks the manifests without a cluster. test/k8s runs them in one.
package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

const nameLabel = "app.kubernetes.io/name"

type manifests []runtime.Object

// render builds an overlay with both example pools and the given components. An unknown field or kind fails it.
func render(t *testing.T, overlay string, components ...string) manifests {
	dir := t.TempDir()
	root, err := filepath.Abs("k8s")
	require.NoError(t, err)
	root, err = filepath.Rel(dir, root)
	require.NoError(t, err)
	text := fmt.Sprintf("resources:\n- %[1]s/overlays/%[2]s\n- %[1]s/pools/go\n- %[1]s/pools/node\ncomponents:\n", root, overlay)
	for _, component := range components {
		text += fmt.Sprintf("- %s/components/%s\n", root, component)
	}
	require.NoError(t, os.WriteFile(dir+"/kustomization.yaml", []byte(text), 0o644))
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	require.NoError(t, err)

	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(appsv1.AddToScheme, autoscalingv2.AddToScheme, corev1.AddToScheme, networkingv1.AddToScheme, policyv1.AddToScheme)
	require.NoError(t, kinds.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	var all manifests
	for _, resource := range resources.Resources() {
		data, err := resource.MarshalJSON()
		require.NoError(t, err)
		object, _, err := decoder.Decode(data, nil, nil)
		require.NoError(t, err, resource.CurId())
		if resource.GetKind() != "Namespace" {
			assert.Equal(t, "pi-harness", resource.GetNamespace(), resource.CurId())
		}
		all = append(all, object)
	}
	return all
}

func folders(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// inEachOverlay tests every overlay as it is, and with every component on.
func inEachOverlay(t *testing.T, test func(*testing.T, manifests)) {
	for _, overlay := range folders(t, "k8s/overlays") {
		t.Run(overlay, func(t *testing.T) { test(t, render(t, overlay)) })
		t.Run(overlay+" with components", func(t *testing.T) { test(t, render(t, overlay, folders(t, "k8s/components")...)) })
	}
}

func ofKind[T runtime.Object](m manifests) (found []T) {
	for _, object := range m {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// pods gives each workload's template under the workload's name.
func (m manifests) pods() map[string]corev1.PodTemplateSpec {
	pods := map[string]corev1.PodTemplateSpec{}
	for _, d := range ofKind[*appsv1.Deployment](m) {
		pods[d.Name] = d.Spec.Template
	}
	for _, s := range ofKind[*appsv1.StatefulSet](m) {
		pods[s.Name] = s.Spec.Template
	}
	return pods
}

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		panic(err)
	}
	return parsed.Matches(labels.Set(set))
}

func TestEveryPodPassesTheRestrictedLevel(t *testing.T) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks())
	require.NoError(t, err)
	inEachOverlay(t, func(t *testing.T, m manifests) {
		assert.Equal(t, "restricted", ofKind[*corev1.Namespace](m)[0].Labels[api.EnforceLevelLabel])
		for name, pod := range m.pods() {
			result := policy.AggregateCheckResults(evaluator.EvaluatePod(api.LevelVersion{Level: api.LevelRestricted, Version: api.LatestVersion()}, &pod.ObjectMeta, &pod.Spec))
			assert.True(t, result.Allowed, "%s: %s", name, result.ForbiddenDetail())
			assert.Equal(t, new(false), pod.Spec.AutomountServiceAccountToken, name)
			for _, container := range pod.Spec.Containers {
				assert.Equal(t, new(true), container.SecurityContext.ReadOnlyRootFilesystem, name)
			}
		}
	})
}

func TestEachSecretReachesOnlyThoseThatNeedIt(t *testing.T) {
	needs := map[string][]string{
		"gateway": {"admin", "gateway-credential", "nats", "forges", "sign-in"}, "orchestrator": {"orchestrator-credential", "models", "nats"},
		"checkpoint": {"bucket", "database", "checkpoint-credential", "nats"}, "executor": {"executor-credential", "forges", "tools"},
		"postgres": {"database"}, "nats": {"nats"}, "pi-worker": {"pi-worker"},
	}
	inEachOverlay(t, func(t *testing.T, m manifests) {
		assert.Empty(t, ofKind[*corev1.Secret](m))
		for name, pod := range m.pods() {
			var secrets []string
			for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				for _, variable := range container.Env {
					if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
						secrets = append(secrets, variable.ValueFrom.SecretKeyRef.Name)
					}
				}
				for _, source := range container.EnvFrom {
					if source.SecretRef != nil {
						secrets = append(secrets, source.SecretRef.Name)
					}
				}
			}
			for _, volume := range pod.Spec.Volumes {
				assert.True(t, volume.ConfigMap != nil || volume.EmptyDir != nil, "%s mounts %s", name, volume.Name)
			}
			assert.ElementsMatch(t, needs[pod.Labels[nameLabel]], secrets, name)
		}
	})
}

func TestEveryServiceIsProbedSpreadBudgetedAndScaled(t *testing.T) {
	inEachOverlay(t, func(t *testing.T, m manifests) {
		var services []string
		for _, d := range ofKind[*appsv1.Deployment](m) {
			pod := d.Spec.Template
			if pod.Labels["app.kubernetes.io/part-of"] != "pi-harness" {
				continue
			}
			services = append(services, d.Name)
			container := pod.Spec.Containers[0]
			assert.NotContains(t, []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe}, (*corev1.Probe)(nil), d.Name)
			assert.False(t, container.Resources.Requests.Cpu().IsZero() || container.Resources.Requests.Memory().IsZero(), d.Name)
			assert.NotNil(t, pod.Spec.TerminationGracePeriodSeconds, d.Name)
			assert.Nil(t, d.Spec.Replicas, "applying %s again would undo its autoscaler's work", d.Name)
			assert.Len(t, pod.Spec.TopologySpreadConstraints, 2, d.Name)
			for _, spread := range pod.Spec.TopologySpreadConstraints {
				assert.True(t, selects(spread.LabelSelector, pod.Labels), d.Name)
			}
			// A pod under two budgets can never be evicted.
			assert.Len(t, slices.DeleteFunc(ofKind[*policyv1.PodDisruptionBudget](m), func(b *policyv1.PodDisruptionBudget) bool {
				return !selects(b.Spec.Selector, pod.Labels)
			}), 1, d.Name)
			assert.Len(t, slices.DeleteFunc(ofKind[*autoscalingv2.HorizontalPodAutoscaler](m), func(h *autoscalingv2.HorizontalPodAutoscaler) bool {
				return h.Spec.ScaleTargetRef.Name != d.Name
			}), 1, d.Name)
		}
		assert.ElementsMatch(t, []string{"gateway", "orchestrator", "checkpoint", "executor", "executor-go", "executor-node"}, services)
	})
}

func TestEveryReferenceResolves(t *testing.T) {
	inEachOverlay(t, func(t *testing.T, m manifests) {
		var configMaps []string
		for _, c := range ofKind[*corev1.ConfigMap](m) {
			configMaps = append(configMaps, c.Name)
		}
		for name, pod := range m.pods() {
			for _, volume := range pod.Spec.Volumes {
				if volume.ConfigMap != nil {
					assert.Contains(t, configMaps, volume.ConfigMap.Name, name)
				}
			}
			container := pod.Spec.Containers[0]
			for _, source := range container.EnvFrom {
				if source.ConfigMapRef != nil {
					assert.Contains(t, configMaps, source.ConfigMapRef.Name, name)
				}
			}
			// Kubernetes expands only the variables that come earlier.
			for i, variable := range container.Env {
				for _, later := range container.Env[i:] {
					assert.NotContains(t, variable.Value, "$("+later.Name+")", name)
				}
			}
			for _, d := range ofKind[*appsv1.Deployment](m) {
				assert.Equal(t, d.Name == name, selects(d.Spec.Selector, pod.Labels), "%s and the pods of %s", d.Name, name)
			}
		}
		for _, service := range ofKind[*corev1.Service](m) {
			app, _, _ := strings.Cut(service.Name, "-")
			assert.True(t, selects(&metav1.LabelSelector{MatchLabels: service.Spec.Selector}, m.pods()[app].Labels), service.Name)
		}
	})
}

func TestComponentsChangeEveryPoolAndNothingElse(t *testing.T) {
	for name, pod := range render(t, "production", "runtime-class", "user-namespaces", "shared-network").pods() {
		executor := pod.Labels[nameLabel] == "executor"
		assert.Equal(t, executor, pod.Spec.RuntimeClassName != nil, name)
		assert.Equal(t, executor, pod.Spec.HostUsers != nil && !*pod.Spec.HostUsers, name)
		assert.Equal(t, executor, slices.Contains(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: "SHARED_NETWORK", Value: "true"}), name)
	}
}
