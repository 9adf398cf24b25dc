package injector

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// These types have only the fields of a Kubernetes pod that bear on a way out. A pod is changed by a
// patch, so that its other fields stay as they are.

type pod struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec   podSpec `json:"spec"`
	Status struct {
		InitContainerStatuses []containerStatus `json:"initContainerStatuses"`
	} `json:"status"`
}

type containerStatus struct {
	Name  string `json:"name"`
	State struct {
		Terminated *struct {
			ExitCode int `json:"exitCode"`
		} `json:"terminated"`
	} `json:"state"`
}

// isConfined reports whether the kubelet has seen the firewall rules installed.
func (p *pod) isConfined() bool {
	return slices.ContainsFunc(p.Status.InitContainerStatuses, func(s containerStatus) bool {
		return s.Name == confineName && s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
	})
}

type podSpec struct {
	InitContainers      []container `json:"initContainers"`
	Containers          []container `json:"containers"`
	EphemeralContainers []container `json:"ephemeralContainers"`
	Volumes             []volume    `json:"volumes"`
	ImagePullSecrets    []reference `json:"imagePullSecrets"`

	SecurityContext securityContext `json:"securityContext"`
	HostNetwork     bool            `json:"hostNetwork"`
	HostPID         bool            `json:"hostPID"`
	HostIPC         bool            `json:"hostIPC"`
	SharesProcesses bool            `json:"shareProcessNamespace"`

	HostAliases      []struct{} `json:"hostAliases"`
	HostnameOverride string     `json:"hostnameOverride"`
	DNSPolicy        string     `json:"dnsPolicy"`
	DNSConfig        struct {
		Nameservers []string                       `json:"nameservers"`
		Searches    []string                       `json:"searches"`
		Options     []struct{ Name, Value string } `json:"options"`
	} `json:"dnsConfig"`
}

type reference struct {
	Name string `json:"name"`
}

type container struct {
	Name            string            `json:"name"`
	Image           string            `json:"image"`
	ImagePullPolicy string            `json:"imagePullPolicy,omitempty"`
	RestartPolicy   string            `json:"restartPolicy,omitempty"`
	Command         []string          `json:"command,omitempty"`
	Args            []string          `json:"args,omitempty"`
	Env             []variable        `json:"env,omitempty"`
	EnvFrom         []json.RawMessage `json:"envFrom,omitempty"`
	Ports           []port            `json:"ports,omitempty"`
	VolumeMounts    []mount           `json:"volumeMounts,omitempty"`
	Resources       resources         `json:"resources"`
	SecurityContext *securityContext  `json:"securityContext,omitempty"`

	// The kubelet mounts a file of its own at this path.
	TerminationMessagePath   string `json:"terminationMessagePath,omitempty"`
	TerminationMessagePolicy string `json:"terminationMessagePolicy,omitempty"`

	StartupProbe   action `json:"startupProbe,omitzero"`
	ReadinessProbe action `json:"readinessProbe,omitzero"`
	LivenessProbe  action `json:"livenessProbe,omitzero"`
	Lifecycle      struct {
		PostStart action `json:"postStart"`
		PreStop   action `json:"preStop"`
	} `json:"lifecycle,omitzero"`
}

// action is a probe or a hook.
type action struct {
	Exec      *execAction    `json:"exec,omitempty"`
	HTTPGet   *networkAction `json:"httpGet,omitempty"`
	TCPSocket *networkAction `json:"tcpSocket,omitempty"`

	PeriodSeconds    int `json:"periodSeconds,omitempty"`
	TimeoutSeconds   int `json:"timeoutSeconds,omitempty"`
	FailureThreshold int `json:"failureThreshold,omitempty"`
}

type execAction struct {
	Command []string `json:"command"`
}

type networkAction struct {
	Host string `json:"host"`
}

// variable has all its fields, so a list of them can be written back whole.
type variable struct {
	Name      string          `json:"name"`
	Value     string          `json:"value,omitempty"`
	ValueFrom json.RawMessage `json:"valueFrom,omitempty"`
}

type port struct {
	Name          string `json:"name"`
	ContainerPort int    `json:"containerPort"`
}

type mount struct {
	Name      string `json:"name"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly"`
}

type resources struct {
	Requests map[string]string `json:"requests,omitempty" yaml:"requests"`
	Limits   map[string]string `json:"limits,omitempty" yaml:"limits"`
}

type securityContext struct {
	RunAsUser                *int64          `json:"runAsUser,omitempty"`
	RunAsGroup               *int64          `json:"runAsGroup,omitempty"`
	RunAsNonRoot             *bool           `json:"runAsNonRoot,omitempty"`
	Privileged               bool            `json:"privileged,omitempty"`
	AllowPrivilegeEscalation *bool           `json:"allowPrivilegeEscalation,omitempty"`
	ReadOnlyRootFilesystem   bool            `json:"readOnlyRootFilesystem,omitempty"`
	Capabilities             capabilities    `json:"capabilities,omitzero"`
	SeccompProfile           *seccompProfile `json:"seccompProfile,omitempty"`
}

type capabilities struct {
	Add  []string `json:"add,omitempty"`
	Drop []string `json:"drop,omitempty"`
}

type seccompProfile struct {
	Type string `json:"type"`
}

// volume has the kinds of the "restricted" Pod Security level, for which the node calls no host of the
// author's choosing.
type volume struct {
	Name      string           `json:"name"`
	Secret    *secretVolume    `json:"secret,omitempty"`
	Projected *projectedVolume `json:"projected,omitempty"`

	ConfigMap   *struct{} `json:"configMap,omitempty"`
	CSI         *struct{} `json:"csi,omitempty"`
	DownwardAPI *struct{} `json:"downwardAPI,omitempty"`
	EmptyDir    *struct{} `json:"emptyDir,omitempty"`
	Ephemeral   *struct{} `json:"ephemeral,omitempty"`
	Image       *struct{} `json:"image,omitempty"`
	Claim       *struct{} `json:"persistentVolumeClaim,omitempty"`
}

func (v volume) isOfKnownKind() bool { return v != volume{Name: v.Name} }

type secretVolume struct {
	SecretName string `json:"secretName"`
}

type projectedVolume struct {
	Sources []projection `json:"sources"`
}

type projection struct {
	Token accountToken `json:"serviceAccountToken"`
}

type accountToken struct {
	Audience string `json:"audience"`
	Path     string `json:"path"`
}

// placed is a container, and its JSON pointer in the pod.
type placed struct {
	container
	at string
}

// authorsContainers returns those that are not Postern's.
func (p *pod) authorsContainers() []placed {
	init := slices.DeleteFunc(place("initContainers", p.Spec.InitContainers), func(c placed) bool {
		return isOurContainer(c.container)
	})
	return slices.Concat(init, place("containers", p.Spec.Containers),
		place("ephemeralContainers", p.Spec.EphemeralContainers))
}

func place(list string, containers []container) (all []placed) {
	for i, c := range containers {
		all = append(all, placed{c, fmt.Sprintf("/spec/%s/%d", list, i)})
	}
	return all
}

// securityOf returns a container's context, with what it inherits from the pod.
func (p *pod) securityOf(c container) securityContext {
	own, inherited := *cmp.Or(c.SecurityContext, new(securityContext)), p.Spec.SecurityContext
	own.RunAsUser = cmp.Or(own.RunAsUser, inherited.RunAsUser)
	own.RunAsGroup = cmp.Or(own.RunAsGroup, inherited.RunAsGroup)
	own.RunAsNonRoot = cmp.Or(own.RunAsNonRoot, inherited.RunAsNonRoot)
	return own
}
