package policyfile

import (
	"errors"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/policy"
)

// maxRoutes bounds one list, which each fetch and tunnel goes through in order.
const maxRoutes = 1000

func (w *walker) routes(into *[]policy.Route) reader {
	return func(key string, node *yaml.Node) error {
		entries := node.Content
		switch {
		case node.Kind == yaml.MappingNode:
			entries = []*yaml.Node{node}
		case node.Kind != yaml.SequenceNode && !isNull(node):
			return w.errorf(node, `%s: expected a list, each of whose entries starts with "- host:"`, key)
		case len(entries) > maxRoutes:
			return w.errorf(node, "%s: has more than %d; cover some with a pattern", key, maxRoutes)
		}
		firstOf := map[string]policy.Route{}
		for _, entry := range entries {
			route, err := w.route(resolve(entry))
			if err != nil {
				return err
			}
			// The policy judges it alone, and then beside the first of its host, so that an error has a line.
			checked, err := policy.New(policy.Rules{Routes: []policy.Route{route}})
			if err == nil {
				route = checked.Rules().Routes[0]
				if first, repeated := firstOf[route.Host]; repeated {
					_, err = policy.New(policy.Rules{Routes: []policy.Route{first, route}})
				} else {
					firstOf[route.Host] = route
				}
			}
			if err != nil {
				return w.errorf(entry, "%v", err)
			}
			*into = append(*into, route)
		}
		return nil
	}
}

func (w *walker) route(node *yaml.Node) (r policy.Route, err error) {
	const ifEmpty = "leave it out to allow all, or put the host in deny_hosts to allow none"
	err = w.fields(node, map[string]reader{
		"host": w.scalar(func(text string) error {
			r.Host = text
			return vetRoute(policy.Route{Host: text})
		}),
		"methods":    w.nonEmptyList(&r.Methods, method, ifEmpty),
		"paths":      w.nonEmptyList(&r.Paths, pathPattern, ifEmpty),
		"credential": w.credential(&r.Credential),
		"cidrs":      list(w, &r.CIDRs, prefix),
		"ports":      list(w, &r.Ports, config.ParsePort),
		"plain_http": w.flag(&r.PlainHTTP),
		"opaque":     w.flag(&r.Opaque),
	})
	return r, err
}

func method(text string) (string, error) {
	return text, vetRoute(policy.Route{Host: "*", Methods: []string{text}})
}

func pathPattern(text string) (string, error) {
	return text, vetRoute(policy.Route{Host: "*", Paths: []string{text}})
}

// vetRoute is [vet] for one value of a route. It returns only the cause, without the names of the fields around it.
func vetRoute(route policy.Route) error {
	err := vet(policy.Rules{Routes: []policy.Route{route}})
	for inner := errors.Unwrap(err); inner != nil; inner = errors.Unwrap(err) {
		err = inner
	}
	return err
}

func (w *walker) flag(into *bool) reader {
	return w.scalar(func(text string) error {
		if (*config.Switch)(into).UnmarshalText([]byte(text)) != nil {
			return errors.New("is neither true nor false")
		}
		return nil
	})
}

func (w *walker) credential(into *policy.Credential) reader {
	// A prefix keeps its spaces.
	verbatim := func(text *string) reader {
		return func(key string, node *yaml.Node) error {
			*text = node.Value
			return w.scalar(func(string) error { return nil })(key, node)
		}
	}
	return func(key string, node *yaml.Node) error {
		// The secret itself may be pasted here.
		defer func(before bool) { w.quiet = before }(w.quiet)
		w.quiet = true
		if node.Kind == yaml.MappingNode {
			err := w.fields(node, map[string]reader{
				"header": verbatim(&into.Header), "prefix": verbatim(&into.Prefix), "key": verbatim(&into.Key),
			})
			if err != nil || *into != (policy.Credential{}) {
				return err
			}
		}
		return w.errorf(node, `%s: expected {header: Authorization, prefix: "Bearer ", key: FILE}, `+
			"with the secret in that file of POSTERN_KEYS_DIR", key)
	}
}
