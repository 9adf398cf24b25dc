// Package injector adds Postern to the pods of labelled Kubernetes namespaces, refuses pods that could
// go around it, and serves each sidecar its own part of the policy.
//
// Under postern/inject=confine it drops each container's capabilities, and forbids it to gain privileges. A
// container without a runAsUser starts only if its image names a user by number, and not root. It then runs
// in group 65532 unless it has a runAsGroup. A pod is refused if it:
//
//   - runs as root or as Postern's user 8470, is privileged, or adds a capability other than NET_BIND_SERVICE;
//   - shares the node's network, processes or memory, or has a volume such as hostPath or nfs;
//   - names a host in a probe or hook, or has name servers, search domains, hostAliases or a hostnameOverride.
//
// Debug containers are held to the same rules. Kubernetes starts them ahead of init containers, so one can be
// added only after the pod is confined, and not to a pod with shareProcessNamespace.
//
// Under postern/inject=proxy, a container that sets NO_PROXY keeps its own. Both modes refuse hostNetwork and
// dnsPolicy: Default. While injectors with old and new values run side by side, a new pod may be refused, and
// its controller tries again.
//
// A sidecar's part of the policy is the general rules, its own caller, and the entries of orgs and accounts that
// can apply to it. It has a new policy within 10 s of the injector.
package injector
