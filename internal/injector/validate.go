package injector

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
)

// checkNew judges a pod as it will be stored, after every webhook has changed it.
func (c *Config) checkNew(mode Mode, p *pod) error {
	if err := c.checkOurs(mode, p); err != nil {
		return err
	}
	problems := []error{checkPod(mode, p)}
	for _, one := range p.authorsContainers() {
		problems = append(problems, c.checkContainer(mode, p, one.container))
	}
	return errors.Join(problems...)
}

func (c *Config) checkOurs(mode Mode, p *pod) error {
	ours, err := c.partsOf(mode, p)
	if err != nil {
		return err
	}
	for i, want := range ours.containers {
		keepChoices(&want, p.Spec.InitContainers)
		if i >= len(p.Spec.InitContainers) || !reflect.DeepEqual(p.Spec.InitContainers[i], want) {
			return fmt.Errorf("the init container %s is not as the injector made it; try again if the injector "+
				"is being upgraded, and otherwise keep other webhooks from changing it or putting one before it",
				want.Name)
		}
	}
	for _, want := range ours.volumes {
		if !slices.ContainsFunc(p.Spec.Volumes, func(v volume) bool { return reflect.DeepEqual(v, want) }) {
			return fmt.Errorf("the volume %s is not as the injector made it; keep other webhooks from changing it",
				want.Name)
		}
	}
	return nil
}

// checkChange judges a pod that exists. Only its images can change, and debug containers be added.
// The injector's settings may have changed since, so what is as before is not judged again.
func (c *Config) checkChange(mode Mode, old, p *pod) error {
	first := sidecarName
	if mode == Confine {
		first = confineName
	}
	if len(old.Spec.InitContainers) == 0 || old.Spec.InitContainers[0].Name != first {
		return errors.New("this pod is older than its namespace's label postern/inject; replace it with a new one")
	}
	for _, one := range p.Spec.InitContainers {
		if isOurContainer(one) && !old.has(one) {
			return fmt.Errorf("the image of the container %s is the injector's to choose; replace the pod", one.Name)
		}
	}
	var problems []error
	if mode == Confine && len(p.Spec.EphemeralContainers) > len(old.Spec.EphemeralContainers) {
		problems = append(problems, checkDebugging(old))
	}
	for _, one := range changedContainers(old, p) {
		problems = append(problems, c.checkContainer(mode, p, one.container))
	}
	return errors.Join(problems...)
}

// checkDebugging is needed because the kubelet starts a debug container without waiting for any init container.
func checkDebugging(p *pod) error {
	switch {
	case !p.isConfined():
		return fmt.Errorf("a debug container would start unconfined; wait until %s has finished", confineName)
	case p.Spec.SharesProcesses: // Whoever ends the pod's first process gets a new network, at first without rules.
		return errors.New("a debug container could start unconfined in a pod with shareProcessNamespace; use kubectl exec")
	}
	return nil
}

func changedContainers(old, p *pod) []placed {
	return slices.DeleteFunc(p.authorsContainers(), func(c placed) bool { return old.has(c.container) })
}

// has reports whether the pod has a container of that name and image.
func (p *pod) has(c container) bool {
	return slices.ContainsFunc(slices.Concat(p.Spec.InitContainers, p.Spec.Containers, p.Spec.EphemeralContainers),
		func(other container) bool { return other.Name == c.Name && other.Image == c.Image })
}

// resolverOption cannot end its line of resolv.conf, and begin one that names a server.
var resolverOption = regexp.MustCompile(`^[\w:-]*$`)

func checkPod(mode Mode, p *pod) error {
	spec := &p.Spec
	switch {
	case spec.HostNetwork:
		return errHostNetwork
	case spec.DNSPolicy == "Default":
		return errors.New("with dnsPolicy: Default the sidecar could not find the injector; remove it")
	case mode == Proxy:
		return nil
	case spec.HostPID || spec.HostIPC:
		return errors.New("hostPID and hostIPC would lead out of the pod; remove them")
	case len(spec.DNSConfig.Nameservers)+len(spec.DNSConfig.Searches) > 0:
		return errors.New("dnsConfig.nameservers and dnsConfig.searches would lead out of the pod; remove them")
	case len(spec.HostAliases) > 0 || spec.HostnameOverride != "":
		// Postern finds its upstream proxy and its authorization service through the same /etc/hosts.
		return errors.New("hostAliases and hostnameOverride would change names for Postern too; remove them")
	}
	for _, option := range spec.DNSConfig.Options {
		if !resolverOption.MatchString(option.Name + option.Value) {
			return errors.New("dnsConfig.options may have only letters, digits and hyphens")
		}
	}
	for _, v := range spec.Volumes {
		if !v.isOfKnownKind() {
			return fmt.Errorf("volume %s is of a kind that can lead out of the pod; use a claim", v.Name)
		}
	}
	return nil
}

func (c *Config) checkContainer(mode Mode, p *pod, one container) error {
	if slices.Contains(c.TrustedImages, one.Image) {
		return nil
	}
	err := checkMounts(one)
	if mode == Confine {
		security := p.securityOf(one)
		err = cmp.Or(err, meshes[c.Mesh].checkUser(security), checkPrivileges(security), checkActions(one))
	}
	if err != nil {
		return fmt.Errorf("container %s %w", one.Name, err)
	}
	return nil
}

func checkMounts(c container) error {
	for _, m := range c.VolumeMounts {
		if isOurVolume(m.Name) {
			return fmt.Errorf("may not mount %s, which is for Postern alone", m.Name)
		}
	}
	return nil
}

// checkUser refuses root too, who can rewrite the resolv.conf that a pod's containers share.
func (m mesh) checkUser(s securityContext) error {
	switch {
	case s.RunAsUser != nil:
		if slices.Contains([]int64{0, m.user, m.proxyUser}, *s.RunAsUser) {
			return fmt.Errorf("needs a runAsUser other than %d, who could get out", *s.RunAsUser)
		}
	case m.proxyUser != 0:
		return errors.New("needs a runAsUser, since its image could name the mesh's")
	case s.RunAsNonRoot == nil || !*s.RunAsNonRoot:
		return errors.New("needs a runAsUser other than 0, or runAsNonRoot")
	case s.RunAsGroup == nil || *s.RunAsGroup == m.group:
		return fmt.Errorf("needs a runAsUser, or a runAsGroup other than Postern's %d", m.group)
	}
	return nil
}

func checkPrivileges(s securityContext) error {
	addsMore := slices.ContainsFunc(s.Capabilities.Add, func(name string) bool { return name != "NET_BIND_SERVICE" })
	if s.Privileged || s.AllowPrivilegeEscalation == nil || *s.AllowPrivilegeEscalation || addsMore ||
		!slices.Contains(s.Capabilities.Drop, "ALL") {
		return errors.New("must drop ALL capabilities, add none but NET_BIND_SERVICE, and have neither privileged " +
			"nor allowPrivilegeEscalation")
	}
	return nil
}

// checkActions looks at the calls that the kubelet makes, from outside the pod.
func checkActions(c container) error {
	for _, a := range []action{
		c.StartupProbe, c.ReadinessProbe, c.LivenessProbe, c.Lifecycle.PostStart, c.Lifecycle.PreStop,
	} {
		if call := cmp.Or(a.HTTPGet, a.TCPSocket); call != nil && call.Host != "" {
			return errors.New("names a host in a probe or hook, which would lead out of the pod; remove it")
		}
	}
	return nil
}
