package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/caarlos0/env/v11"
)

const (
	prefix       = "POSTERN_"
	fileSuffix   = "_FILE"
	maxFileBytes = 4 << 20
)

// Load reads settings from an environment such as [os.Environ]. Each line of an
// error names a setting and gives an example, and none quotes a secret.
func Load(environ []string) (*Settings, error) {
	values := map[string]string{}
	for name, value := range env.ToMap(environ) {
		value = strings.TrimSpace(value)
		if value != "" && strings.HasPrefix(strings.ToUpper(name), prefix) {
			values[name] = value
		}
	}
	var s Settings
	var err error
	s.Ignored, err = findUnknownNames(values)
	if err != nil {
		return nil, err
	}
	if err := readSecretFiles(values); err != nil {
		return nil, err
	}
	if err := env.ParseWithOptions(&s, env.Options{Environment: values, Prefix: prefix}); err != nil {
		return nil, explain(err)
	}
	s.TokenFile = ifRegular(values[prefix+"TOKEN"+fileSuffix])
	if err := s.validate(); err != nil {
		return nil, err
	}
	return &s, nil
}

// ifRegular returns the path of a file that can be read again, and "" for any other, such as a pipe.
func ifRegular(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return path
}

// Names lists every variable that Postern reads.
func Names() []string {
	var names []string
	for _, field := range fields() {
		name := prefix + field.Tag.Get("env")
		names = append(names, name)
		if isSecret(field) {
			names = append(names, name+fileSuffix)
		}
	}
	return names
}

// Invalid returns the error for a bad setting, whose name has no prefix.
func Invalid(name string, cause error) error {
	all := fields()
	i := slices.IndexFunc(all, func(field reflect.StructField) bool { return field.Tag.Get("env") == name })
	return fmt.Errorf("%s%s: %w; for example %[1]s%[2]s=%[4]s", prefix, name, cause, all[i].Tag.Get("example"))
}

func fields() []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(reflect.TypeFor[Settings]()), func(field reflect.StructField) bool {
		return field.Tag.Get("example") == ""
	})
}

func isSecret(field reflect.StructField) bool { return field.Type == reflect.TypeFor[Secret]() }

func explain(err error) error {
	all, ok := errors.AsType[env.AggregateError](err)
	if !ok {
		return err
	}
	for i, one := range all.Errors {
		if bad, ok := errors.AsType[env.ParseError](one); ok {
			field, _ := reflect.TypeFor[Settings]().FieldByName(bad.Name)
			all.Errors[i] = Invalid(field.Tag.Get("env"), bad.Err)
		}
	}
	return errors.Join(all.Errors...)
}

// serviceLink matches what Kubernetes injects for a Service whose name starts
// with "postern".
var serviceLink = regexp.MustCompile(`^\w+_(PORT=\w+://|(PORT_\d+_\w+|SERVICE_HOST|SERVICE_PORT\w*)=)`)

// guessedPolicy matches the names that people would expect the policy file, and
// its host lists, to have.
var guessedPolicy = regexp.MustCompile(`(?i)^POSTERN_(POLICY(_PATH)?|(ALLOW|ALLOWED|DENY|DENIED)_(HOST|DOMAIN)S?)$`)

// findUnknownNames refuses a near miss, since a misspelt deny list would fail open.
// Other unknown names may be the application's, and are only reported.
func findUnknownNames(values map[string]string) (ignored []string, err error) {
	known := Names()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if slices.Contains(known, name) || serviceLink.MatchString(name+"="+values[name]) {
			continue
		}
		if guessedPolicy.MatchString(name) {
			return nil, fmt.Errorf("%s: is not a setting; host lists go in the file that POSTERN_POLICY_FILE names",
				name)
		}
		distance := func(other string) int { return levenshtein.ComputeDistance(strings.ToUpper(name), other) }
		nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
		// In a name as short as URL, two other letters make another word, such as ORG.
		if distance(nearest) <= min(2, (len(nearest)-len(prefix))/2) {
			return nil, fmt.Errorf("%s: is not a setting; did you mean %s?", name, nearest)
		}
		ignored = append(ignored, name)
	}
	return ignored, nil
}

func readSecretFiles(values map[string]string) error {
	for _, field := range fields() {
		name := prefix + field.Tag.Get("env")
		path := values[name+fileSuffix]
		if !isSecret(field) || path == "" {
			continue
		}
		if values[name] != "" {
			return fmt.Errorf("%s and %[1]s%s are both set; keep one", name, fileSuffix)
		}
		secret, err := readSecret(name, path)
		if err != nil {
			return err
		}
		values[name] = string(secret)
	}
	return nil
}

// readSecret reads the file form of a setting, whose name has its prefix.
func readSecret(name, path string) (Secret, error) {
	secret, err := ReadText(path)
	if err == nil && secret == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	if err != nil {
		return "", fmt.Errorf("%s%s: %w; for example %[1]s%[2]s=/run/secrets/%[4]s", name, fileSuffix, err,
			strings.ToLower(name))
	}
	return Secret(secret), nil
}

// ReadText reads a file that a setting names, of at most 4 MiB, without what editors add around its text.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than 4 MiB", path)
	}
	if !utf8.Valid(text) {
		return "", fmt.Errorf("%s is not UTF-8 text; save it as that, or write random bytes in hex", path)
	}
	return strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF")), err
}
