//go:build integration

package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
)

// kustomize renders the example with those components switched on, and with more resources.
func kustomize(t *testing.T, components []string, more string) manifest {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("../kubernetes")))
	example := filepath.Join(dir, "example")
	kustomization := read(t, filepath.Join(example, "kustomization.yaml"))
	for _, component := range components {
		kustomization = strings.Replace(kustomization, "# - ../"+component, "- ../"+component, 1)
	}
	write(t, filepath.Join(example, "kustomization.yaml"), kustomization)
	write(t, filepath.Join(example, "app.yaml"), read(t, filepath.Join(example, "app.yaml"))+more)
	m, err := decode(shell{t: t}.run("kustomize", "build", example))
	must(t, err)
	return m
}

func TestSidecar(t *testing.T) {
	for components, v := range map[string]variant{
		"sidecar": {}, "istio": {mesh: "istio"}, "linkerd": {mesh: "linkerd"}, "postgres": {postgres: true},
		"redis": {redis: true}, "postgres redis istio": {postgres: true, redis: true, mesh: "istio"},
	} {
		t.Run(components, func(t *testing.T) {
			m := kustomize(t, strings.Fields(components), "")
			template := only(t, m.deployments).Spec.Template
			sidecar := only(t, template.Spec.InitContainers)
			if *sidecar.RestartPolicy != core.ContainerRestartPolicyAlways || sidecar.StartupProbe == nil ||
				sidecar.ReadinessProbe != nil {
				t.Errorf("want a native sidecar that gates the start and not readiness, got %v", sidecar)
			}
			if app := only(t, template.Spec.Containers); len(app.VolumeMounts) > 0 {
				t.Errorf("the application can read %v", app.VolumeMounts)
			}
			if listen := m.settings(t, template.Spec, sidecar)["POSTERN_LISTEN"]; listen != "127.0.0.1:8470" {
				t.Errorf("listens on %s", listen)
			}
			if sidecar.Image != "registry.example.com/postern:local" {
				t.Errorf("the example's image did not replace %s", sidecar.Image)
			}
			if (template.Annotations["ambient.istio.io/dns-capture"] == "false") != (v.mesh == "istio") {
				t.Errorf("the annotations are %v", template.Annotations)
			}
			m.checkContainer(t, template.Spec, sidecar, v)
		})
	}
}

func TestSidecarJoinsOnlyLabelledWorkloads(t *testing.T) {
	m := kustomize(t, []string{"postgres"}, `---
apiVersion: batch/v1
kind: Job
metadata: {name: labelled, labels: {postern/sidecar: "true"}}
spec: {template: {spec: {initContainers: [{name: migrate}], containers: [{name: app}], volumes: [{name: own, emptyDir: {}}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: plain}
spec: {template: {spec: {containers: [{name: app}]}}}
`)
	labelled, plain := m.jobs[0].Spec.Template.Spec, m.jobs[1].Spec.Template.Spec
	if len(labelled.InitContainers) != 2 || labelled.InitContainers[0].Name != "postern" || len(labelled.Volumes) != 3 {
		t.Errorf("want Postern first, and the job's own parts kept, got %v", labelled)
	}
	if len(plain.InitContainers) > 0 {
		t.Errorf("a job without the label got %v", plain.InitContainers)
	}
}
