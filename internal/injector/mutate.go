package injector

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// patch is a JSON patch, as in RFC 6902.
type patch []operation

type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// add sets a field, or inserts an entry in a list.
func add[T any](p *patch, path string, value T) {
	text, _ := json.Marshal(value) //nolint:errchkjson // The types of a pod always encode.
	*p = append(*p, operation{"add", path, text})
}

// putFirst makes ours the first entries of a list, in place of any earlier ones.
func putFirst[T any](p *patch, path string, list, ours []T, isOurs func(T) bool) {
	if len(list) == 0 {
		add(p, path, ours)
		return
	}
	for i, entry := range slices.Backward(list) {
		if isOurs(entry) {
			*p = append(*p, operation{Op: "remove", Path: fmt.Sprint(path, "/", i)})
		}
	}
	for i, entry := range ours {
		add(p, fmt.Sprint(path, "/", i), entry)
	}
}

var errHostNetwork = errors.New("hostNetwork would lead out of the pod; remove it")

// inject returns the patch for a new pod. The API server may ask again once others have changed the
// pod, and Postern's containers are then made anew, so that what others added to them is gone.
func (c *Config) inject(mode Mode, p *pod) (patch, error) {
	if p.Spec.HostNetwork { // The rules would be the node's.
		return nil, errHostNetwork
	}
	if err := checkNames(p); err != nil {
		return nil, err
	}
	ours, err := c.partsOf(mode, p)
	if err != nil {
		return nil, err
	}
	for i := range ours.containers {
		keepChoices(&ours.containers[i], p.Spec.InitContainers)
	}
	changes := c.prepare(mode, p, p.authorsContainers()) // First, while the containers are where they were.
	putFirst(&changes, "/spec/initContainers", p.Spec.InitContainers, ours.containers, isOurContainer)
	putFirst(&changes, "/spec/volumes", p.Spec.Volumes, ours.volumes, func(v volume) bool { return isOurVolume(v.Name) })
	secrets := p.Spec.ImagePullSecrets
	for _, name := range c.ImagePullSecrets {
		if !slices.Contains(secrets, reference{name}) {
			secrets = append(secrets, reference{name})
			add(&changes, "/spec/imagePullSecrets", secrets)
		}
	}
	if p.Metadata.Annotations == nil {
		add(&changes, "/metadata/annotations", struct{}{})
	}
	add(&changes, "/metadata/annotations/"+strings.ReplaceAll(injectedAnnotation, "/", "~1"), mode)
	return changes, nil
}

// checkNames keeps what is the author's own from being replaced without a word.
func checkNames(p *pod) error {
	_, wasInjected := p.Metadata.Annotations[injectedAnnotation]
	switch {
	case slices.ContainsFunc(p.Spec.Containers, isOurContainer),
		!wasInjected && slices.ContainsFunc(p.Spec.InitContainers, isOurContainer):
		return fmt.Errorf("the containers %s and %s are added by the injector; remove or rename yours", sidecarName,
			confineName)
	case !wasInjected && slices.ContainsFunc(p.Spec.Volumes, func(v volume) bool { return isOurVolume(v.Name) }):
		return fmt.Errorf("the volumes %s and %s are added by the injector; remove or rename yours", identityVolume,
			keysVolume)
	}
	return nil
}

// keepChoices takes over what a LimitRange or AlwaysPullImages has filled in. Neither opens a way out.
func keepChoices(ours *container, present []container) {
	for _, other := range present {
		if other.Name == ours.Name {
			ours.Resources, ours.ImagePullPolicy = other.Resources, other.ImagePullPolicy
		}
	}
}

// prepare returns the patch for some of the author's containers.
func (c *Config) prepare(mode Mode, p *pod, containers []placed) (changes patch) {
	for _, one := range containers {
		switch {
		case slices.Contains(c.TrustedImages, one.Image):
		case mode == Confine:
			harden(&changes, one, p.securityOf(one.container))
		default:
			add(&changes, one.at+"/env", c.withProxy(one.Env))
		}
	}
	return changes
}

// unprivilegedGroup is that of distroless images.
const unprivilegedGroup = 65532

// harden fills in only what the author has left open. What they ask for is refused later, and not undone.
func harden(changes *patch, c placed, security securityContext) {
	at := c.at + "/securityContext"
	if c.SecurityContext == nil {
		add(changes, at, struct{}{})
	}
	if security.AllowPrivilegeEscalation == nil && !security.Privileged {
		add(changes, at+"/allowPrivilegeEscalation", false)
	}
	if !slices.Contains(security.Capabilities.Drop, "ALL") {
		add(changes, at+"/capabilities", capabilities{Add: security.Capabilities.Add, Drop: []string{"ALL"}})
	}
	if security.RunAsUser != nil {
		return
	}
	// The image names the user then, and could name root, or Postern's user and group.
	if security.RunAsNonRoot == nil {
		add(changes, at+"/runAsNonRoot", true)
	}
	if security.RunAsGroup == nil {
		add(changes, at+"/runAsGroup", unprivilegedGroup)
	}
}

// withProxy returns an environment that names the sidecar's proxy. Clients differ in the case that they read.
func (c *Config) withProxy(env []variable) []variable {
	isNamed := func(names ...string) func(variable) bool {
		return func(v variable) bool { return slices.Contains(names, strings.ToUpper(v.Name)) }
	}
	env = slices.DeleteFunc(slices.Clone(env), isNamed("HTTP_PROXY", "HTTPS_PROXY", "NODE_USE_ENV_PROXY"))
	ours := []variable{{Name: "NODE_USE_ENV_PROXY", Value: "1"}}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		ours = append(ours, variable{Name: name, Value: "http://" + proxyAddress})
	}
	if !slices.ContainsFunc(env, isNamed("NO_PROXY")) {
		direct := strings.Join(append([]string{"localhost,127.0.0.1,::1,$(KUBERNETES_SERVICE_HOST)"}, c.NoProxy...), ",")
		ours = append(ours, variable{Name: "NO_PROXY", Value: direct}, variable{Name: "no_proxy", Value: direct})
	}
	return append(ours, env...) // First, so that the author's own can refer to them.
}
