package injector

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/config"
)

// Mode is a value of the namespace's label postern/inject.
type Mode string

const (
	// Confine leaves a pod no other way out, and captures what knows no proxy.
	Confine Mode = "confine"
	// Proxy only tells a pod of the sidecar's proxy.
	Proxy Mode = "proxy"
)

const (
	sidecarName, confineName   = "postern", "postern-confine"
	identityVolume, keysVolume = "postern-identity", "postern-keys"
	identityDir, keysDir       = "/run/postern/identity", "/run/postern/keys"

	proxyAddress = "127.0.0.1:8471"
	capturePort  = "8473"
	metricsPort  = 9470

	// injectedAnnotation marks a pod that has been through the injector, or is a copy of one.
	injectedAnnotation = "postern/injected"
	keysAnnotation     = "postern/keys"
)

func isOurContainer(c container) bool { return c.Name == sidecarName || c.Name == confineName }

func isOurVolume(name string) bool { return name == identityVolume || name == keysVolume }

// mesh says who Postern is in a pod, and whom confinement lets out.
type mesh struct {
	user, group int64
	// proxyUser is that of the mesh's proxy, which is let out in any group. It is 0 if there is no mesh.
	proxyUser int64
}

// A mesh captures nothing from its proxy's own user or group.
var meshes = map[string]mesh{
	"none":    {user: 8470, group: 8471},
	"istio":   {user: 8470, group: 1337, proxyUser: 1337},
	"linkerd": {user: 2102, group: 8471, proxyUser: 2102},
}

// parts are what the injector adds to one pod.
type parts struct {
	containers []container
	volumes    []volume
}

func (c *Config) partsOf(mode Mode, p *pod) (parts, error) {
	authority, err := config.ReadText(c.CAFile) // It is renewed while the injector runs.
	if err != nil {
		return parts{}, fmt.Errorf("the injector cannot read its authority: %w", err)
	}
	sidecar := c.container(sidecarName)
	sidecar.Resources, err = c.resourcesOf(p.Metadata.Annotations)
	if err != nil {
		return parts{}, err
	}
	sidecar.RestartPolicy, sidecar.Ports = "Always", []port{{"postern-metrics", metricsPort}}
	// Later containers start once this passes. A readiness probe would take the whole pod out of service.
	check := &execAction{[]string{"/usr/bin/postern", "healthcheck"}}
	sidecar.StartupProbe = action{Exec: check, PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 120}
	sidecar.LivenessProbe = action{Exec: check, PeriodSeconds: 20, TimeoutSeconds: 5, FailureThreshold: 3}

	settings := c.ownSettings(mode, authority)
	maps.Copy(settings, c.Settings)
	volumes := []volume{{Name: identityVolume, Projected: &projectedVolume{
		Sources: []projection{{accountToken{Audience: c.audience, Path: "token"}}},
	}}}
	sidecar.VolumeMounts = []mount{{identityVolume, identityDir, true}}
	if secret := strings.TrimSpace(p.Metadata.Annotations[keysAnnotation]); secret != "" {
		volumes = append(volumes, volume{Name: keysVolume, Secret: &secretVolume{secret}})
		sidecar.VolumeMounts = append(sidecar.VolumeMounts, mount{keysVolume, keysDir, true})
		settings["POSTERN_KEYS_DIR"] = keysDir
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		// The kubelet would expand $(NAME), and makes one $ of two.
		sidecar.Env = append(sidecar.Env, variable{Name: name, Value: strings.ReplaceAll(settings[name], "$", "$$")})
	}
	if mode == Proxy {
		return parts{[]container{sidecar}, volumes}, nil
	}
	return parts{[]container{c.confiner(sidecar.Resources), sidecar}, volumes}, nil
}

func (c *Config) ownSettings(mode Mode, authority string) map[string]string {
	settings := map[string]string{
		"POSTERN_LISTEN": "127.0.0.1:8470", "POSTERN_METRICS_LISTEN": fmt.Sprint("0.0.0.0:", metricsPort),
		"POSTERN_PROXY_LISTEN": proxyAddress, "POSTERN_PROXY_CONNECT": "true", "POSTERN_PROXY_FETCH": "true",
		"POSTERN_POLICY_URL": c.PolicyURL, "POSTERN_POLICY_CA": authority,
		"POSTERN_POLICY_TOKEN_FILE": identityDir + "/token", "POSTERN_LOCAL_CALLER": auth.OnlyCaller,
		"POSTERN_DATABASE_URL": "off",
	}
	if mode == Confine {
		settings["POSTERN_CAPTURE_LISTEN"] = "127.0.0.1:" + capturePort
	}
	return settings
}

func (c *Config) container(name string) container {
	return container{
		Name: name, Image: c.Image,
		TerminationMessagePath: "/dev/termination-log", TerminationMessagePolicy: "FallbackToLogsOnError",
		SecurityContext: &securityContext{
			RunAsUser: new(meshes[c.Mesh].user), RunAsGroup: new(meshes[c.Mesh].group), RunAsNonRoot: new(true),
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: true,
			Capabilities: capabilities{Drop: []string{"ALL"}}, SeccompProfile: &seccompProfile{"RuntimeDefault"},
		},
	}
}

// confiner returns the container that installs the firewall rules. With the sidecar's resources it
// adds nothing to the pod's, since the two never run together.
func (c *Config) confiner(ofSidecar resources) container {
	m := meshes[c.Mesh]
	free := fmt.Sprintf("--all-but=%d:%d", m.user, m.group)
	if m.proxyUser != 0 {
		free += fmt.Sprint(",", m.proxyUser)
	}
	confiner := c.container(confineName)
	confiner.Args, confiner.Resources = []string{"confine", free, "--capture=" + capturePort}, ofSidecar
	for _, entry := range c.Allow {
		confiner.Args = append(confiner.Args, "--allow="+entry)
	}
	// Kubernetes gives a capability to no other user.
	confiner.SecurityContext.RunAsUser, confiner.SecurityContext.RunAsNonRoot = new(int64(0)), new(false)
	confiner.SecurityContext.Capabilities.Add = []string{"NET_ADMIN"}
	return confiner
}

var (
	quantity           = regexp.MustCompile(`^\d+(\.\d+)?(m|k|[MGT]|[KMGT]i)?$`)
	resourceAnnotation = regexp.MustCompile(`^postern/(cpu|memory)-(request|limit)$`)
)

// resourcesOf refuses an annotation that it does not know, whose author expects something of it.
func (c *Config) resourcesOf(annotations map[string]string) (resources, error) {
	chosen := resources{maps.Collect(maps.All(c.Resources.Requests)), maps.Collect(maps.All(c.Resources.Limits))}
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		amount, match := strings.TrimSpace(annotations[name]), resourceAnnotation.FindStringSubmatch(name)
		switch {
		case !strings.HasPrefix(strings.ToLower(name), "postern/"), name == keysAnnotation, name == injectedAnnotation:
		case match == nil:
			return chosen, fmt.Errorf("remove the annotation %s; a pod can choose only postern/keys, "+
				"postern/cpu-request, postern/cpu-limit, postern/memory-request and postern/memory-limit", name)
		case !quantity.MatchString(amount):
			return chosen, fmt.Errorf("the annotation %s must be an amount such as 100m or 256Mi", name)
		case match[2] == "request":
			chosen.Requests[match[1]] = amount
		default:
			chosen.Limits[match[1]] = amount
		}
	}
	return chosen, nil
}
