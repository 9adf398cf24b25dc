package injector

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/confine"
)

// Config is what the platform's team decides about every sidecar.
type Config struct {
	Image string `yaml:"image"`
	// ImagePullSecrets are names of Secrets in each pod's own namespace.
	ImagePullSecrets []string  `yaml:"imagePullSecrets"`
	Resources        resources `yaml:"resources"`
	// Settings are the sidecars' environment, besides what the injector sets.
	Settings map[string]string `yaml:"settings"`

	// PolicyURL is where sidecars reach the injector, and CAFile has the authority of its certificate.
	PolicyURL string `yaml:"policyURL"`
	CAFile    string `yaml:"caFile"`

	// Allow is what confined pods reach directly, and NoProxy what the others do.
	Allow   []string `yaml:"allow"`
	NoProxy []string `yaml:"noProxy"`
	Mesh    string   `yaml:"mesh"`
	// TrustedImages are those whose containers are neither changed nor checked.
	TrustedImages []string `yaml:"trustedImages"`

	// audience is that of the tokens with which sidecars ask for their policy.
	audience string
}

// ReadConfig reads and checks the file at path.
func ReadConfig(path, audience string) (*Config, error) {
	text, err := config.ReadText(path)
	if err != nil {
		return nil, err
	}
	c := &Config{Mesh: "none", audience: audience}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	err = decoder.Decode(c)
	if err == nil {
		err = c.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func (c *Config) validate() error {
	switch _, isMesh := meshes[c.Mesh]; {
	case c.Image == "" || c.PolicyURL == "" || c.CAFile == "":
		return errors.New("needs image, policyURL and caFile")
	case !isMesh:
		return fmt.Errorf("mesh: %q is not none, istio or linkerd", c.Mesh)
	case len(c.Allow) > confine.MaxDestinations:
		return fmt.Errorf("allow: has more than %d entries", confine.MaxDestinations)
	}
	for i, entry := range c.Allow {
		c.Allow[i] = strings.TrimSpace(entry)
		if _, err := confine.ParseDestination(c.Allow[i]); err != nil {
			return fmt.Errorf("allow: %q %w", entry, err)
		}
	}
	for _, amounts := range []map[string]string{c.Resources.Requests, c.Resources.Limits} {
		for name, amount := range amounts {
			if !quantity.MatchString(amount) {
				return fmt.Errorf("resources: %s: %q is not an amount such as 100m or 256Mi", name, amount)
			}
		}
	}
	return c.validateSettings()
}

// validateSettings finds here what would otherwise stop every new pod.
func (c *Config) validateSettings() error {
	authority, err := config.ReadText(c.CAFile)
	if err != nil {
		return fmt.Errorf("caFile: %w", err)
	}
	all := c.ownSettings(Confine, authority)
	for _, name := range slices.Sorted(maps.Keys(c.Settings)) {
		if _, isOwn := all[name]; isOwn || slices.Contains(reservedSettings, name) {
			return fmt.Errorf("settings: %s is the injector's to set", name)
		}
		all[name] = c.Settings[name]
	}
	var environ []string
	for name, value := range all {
		environ = append(environ, name+"="+value)
	}
	settings, err := config.Load(environ)
	switch {
	case err != nil:
		return fmt.Errorf("settings: %w", err)
	case len(settings.Ignored) > 0:
		return fmt.Errorf("settings: %s is not a setting", settings.Ignored[0])
	}
	return nil
}

// reservedSettings would let an application be another caller than its own, or keep it from calling.
var reservedSettings = []string{
	"POSTERN_KEYS_DIR", "POSTERN_TOKEN", "POSTERN_TOKEN_FILE", "POSTERN_TLS_CERT_FILE", "POSTERN_JWT_ISSUER",
}
