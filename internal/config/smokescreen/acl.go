// Package smokescreen turns a Smokescreen ACL into a policy file.
package smokescreen

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// acl is a Smokescreen v1 ACL. Other collects the keys that Smokescreen passes over too.
type acl struct {
	Version     string               `yaml:"version"`
	Services    []service            `yaml:"services"`
	Default     *service             `yaml:"default"`
	GlobalDeny  []string             `yaml:"global_deny_list"`
	GlobalAllow []string             `yaml:"global_allow_list"`
	Other       map[string]yaml.Node `yaml:",inline"`
}

type service struct {
	Name            string               `yaml:"name"`
	Project         string               `yaml:"project"`
	Action          string               `yaml:"action"`
	Domains         []string             `yaml:"allowed_domains"`
	MITM            []yaml.Node          `yaml:"mitm_domains"`
	ExternalProxies []string             `yaml:"allowed_external_proxies"`
	Other           map[string]yaml.Node `yaml:",inline"`
}

// The actions, which decide on a host that no list has.
const (
	open    = "open"
	report  = "report"
	enforce = "enforce"
)

func parse(text []byte) (*acl, error) {
	var a acl
	if err := yaml.Unmarshal(text, &a); err != nil {
		return nil, err
	}
	if !strings.EqualFold(strings.TrimSpace(a.Version), "v1") {
		return nil, errors.New(`is not a Smokescreen ACL of "version: v1"`)
	}
	if len(a.Services) == 0 && a.Default == nil {
		return nil, errors.New("has neither services nor a default")
	}
	return &a, nil
}

// covers reports whether one pattern matches every host that another does. Of two patterns that
// share a host, one always covers the other.
func covers(wide, narrow string) bool {
	suffix, isWild := strings.CutPrefix(wide, "*")
	return wide == narrow || isWild && strings.HasSuffix(narrow, suffix)
}

func anyCovers(list []string, narrow string) bool {
	return slices.ContainsFunc(list, func(wide string) bool { return covers(wide, narrow) })
}
