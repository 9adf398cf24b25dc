//go:build integration

package test

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	istio "istio.io/api/networking/v1alpha3"
	apps "k8s.io/api/apps/v1"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	strict "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// manifest is what kustomize or Helm rendered.
type manifest struct {
	deployments      []apps.Deployment
	jobs             []batch.Job
	configMaps       []core.ConfigMap
	services         []core.Service
	budgets          []policy.PodDisruptionBudget
	policies         []networking.NetworkPolicy
	virtualServices  []*istio.VirtualService
	destinationRules []*istio.DestinationRule
}

// decode refuses unknown kinds, and unknown, repeated or mistyped fields.
func decode(text string) (m manifest, err error) {
	for document := range strings.SplitSeq(text, "\n---\n") {
		data, err := yaml.YAMLToJSONStrict([]byte(document))
		if err != nil {
			return m, err
		}
		var kind meta.TypeMeta
		if err := json.Unmarshal(data, &kind); err != nil {
			return m, err
		}
		switch name := kind.APIVersion + " " + kind.Kind; name {
		case "apps/v1 Deployment":
			err = add(&m.deployments, data)
		case "batch/v1 Job":
			err = add(&m.jobs, data)
		case "v1 ConfigMap":
			err = add(&m.configMaps, data)
		case "v1 Service":
			err = add(&m.services, data)
		case "policy/v1 PodDisruptionBudget":
			err = add(&m.budgets, data)
		case "networking.k8s.io/v1 NetworkPolicy":
			err = add(&m.policies, data)
		case "networking.istio.io/v1 VirtualService":
			err = addIstio(&m.virtualServices, new(istio.VirtualService), data)
		case "networking.istio.io/v1 DestinationRule":
			err = addIstio(&m.destinationRules, new(istio.DestinationRule), data)
		default:
			err = errors.New("unknown kind " + name)
		}
		if err != nil {
			return m, err
		}
	}
	return m, nil
}

func add[T any](list *[]T, data []byte) error {
	var object T
	faults, err := strict.UnmarshalStrict(data, &object)
	*list = append(*list, object)
	return errors.Join(append(faults, err)...)
}

// addIstio goes through protojson, since Istio's own decoder lets unknown fields pass.
func addIstio[T proto.Message](list *[]T, spec T, data []byte) error {
	var objects []struct {
		meta.TypeMeta
		Metadata meta.ObjectMeta `json:"metadata"`
		Spec     json.RawMessage `json:"spec"`
	}
	if err := add(&objects, data); err != nil {
		return err
	}
	*list = append(*list, spec)
	return protojson.Unmarshal(objects[0].Spec, spec)
}

func TestDecodingIsStrict(t *testing.T) {
	for _, document := range []string{
		"{apiVersion: v1, kind: Service, spec: {prots: []}}",
		"{apiVersion: v1, kind: Service, spec: {Ports: []}}",
		"{apiVersion: v1, kind: ConfigMap, data: {a: off}}",
		"{apiVersion: v1, kind: ConfigMap, data: {a: b, a: c}}",
		"{apiVersion: v2, kind: Service}",
		"{apiVersion: networking.istio.io/v1, kind: VirtualService, spec: {http: [{retry: {}}]}}",
	} {
		if _, err := decode(document); err == nil {
			t.Errorf("accepted %s", document)
		}
	}
}

func only[T any](t *testing.T, list []T) T {
	t.Helper()
	if len(list) != 1 {
		t.Fatalf("got %d of %T, want 1", len(list), list)
	}
	return list[0]
}

// secret has the keys that the manual asks for.
var secret = map[string]string{
	"token":        token,
	"database-url": "postgres://postern@127.0.0.1:1/postern",
	"master-key":   "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=",
	"redis-url":    "redis://127.0.0.1:1",
}

// settings does the kubelet's work, with a folder for the container's root.
func (m manifest) settings(t *testing.T, pod core.PodSpec, container core.Container) map[string]string {
	t.Helper()
	dir := t.TempDir()
	for _, mount := range container.VolumeMounts {
		i := slices.IndexFunc(pod.Volumes, func(v core.Volume) bool { return v.Name == mount.Name })
		if i < 0 || pod.Volumes[i].Secret == nil {
			t.Fatalf("%s is no Secret volume", mount.Name)
		}
		for _, item := range pod.Volumes[i].Secret.Items {
			write(t, filepath.Join(dir, mount.MountPath, item.Path), secret[item.Key])
		}
	}
	configMap := only(t, m.configMaps)
	if name := only(t, container.EnvFrom).ConfigMapRef.Name; name != configMap.Name {
		t.Fatalf("the container reads %s, and the ConfigMap is %s", name, configMap.Name)
	}
	settings := maps.Clone(configMap.Data)
	for _, variable := range container.Env {
		settings[variable.Name] = variable.Value
	}
	for name, value := range settings {
		if strings.HasSuffix(name, "_FILE") {
			settings[name] = filepath.Join(dir, value)
		}
	}
	return settings
}

// variant is what a deployment was asked for.
type variant struct {
	postgres, redis bool
	mesh            string
}

// checkContainer holds what the sidecar and the gateway have in common.
func (m manifest) checkContainer(t *testing.T, pod core.PodSpec, container core.Container, v variant) {
	t.Helper()
	security := container.SecurityContext
	if !*security.RunAsNonRoot || !*security.ReadOnlyRootFilesystem || *security.AllowPrivilegeEscalation ||
		!slices.Contains(security.Capabilities.Drop, "ALL") ||
		security.SeccompProfile.Type != core.SeccompProfileTypeRuntimeDefault {
		t.Errorf("not restricted: %v", security)
	}
	if (*security.RunAsGroup == 1337) != (v.mesh == "istio") || (*security.RunAsUser == 2102) != (v.mesh == "linkerd") {
		t.Errorf("runs as %d:%d in mesh %q", *security.RunAsUser, *security.RunAsGroup, v.mesh)
	}

	settings := m.settings(t, pod, container)
	has := func(name string) bool { return settings[name] != "" }
	if has("POSTERN_DATABASE_URL_FILE") != v.postgres || has("POSTERN_MASTER_KEY_FILE") != v.postgres ||
		(settings["POSTERN_DATABASE_URL"] == "off") == v.postgres || has("POSTERN_REDIS_URL_FILE") != v.redis {
		t.Errorf("%+v has the settings %v", v, settings)
	}
	var env []string
	for name, value := range settings {
		env = append(env, name+"="+value)
		if strings.HasSuffix(name, "_FILE") && read(t, value) == "" {
			t.Errorf("%s names no key of the Secret", name)
		}
	}
	if v.postgres || v.redis {
		shell{t: t, env: env}.run(binary(t), "check", "--offline", "https://receiver.postern-lab/")
		return
	}

	s := serve(t, env)
	s.want(http.StatusUnauthorized, "api", "/metrics", "")
	s.want(http.StatusOK, "api", "/metrics", token)
	s.want(http.StatusOK, "metrics", "/metrics", "")
	for _, probe := range []*core.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
		switch {
		case probe == nil:
		case probe.Exec != nil:
			shell{t: t, env: append(env, "POSTERN_LISTEN="+s.address("api"))}.run(binary(t), probe.Exec.Command[1:]...)
			if !strings.Contains(read(t, "../Dockerfile"), `ENTRYPOINT ["`+probe.Exec.Command[0]+`"]`) {
				t.Errorf("the image has no %s", probe.Exec.Command[0])
			}
		case settings["POSTERN_METRICS_LISTEN"] == "0.0.0.0:"+probe.HTTPGet.Port.String():
			s.want(http.StatusOK, "metrics", probe.HTTPGet.Path, "")
		default:
			t.Errorf("the kubelet cannot reach %v", probe)
		}
	}
	if written, err := os.ReadDir(s.dir); err != nil || len(written) > 0 {
		t.Errorf("the root is read-only, but the server wrote %v (%v)", written, err)
	}
}
