//go:build integration

package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// neverNull are the values without which the gateway's fence would be open, or gone.
var neverNull = []string{"networkPolicy", "networkPolicy.dns", "networkPolicy.scrapers"}

// collections returns the paths of the maps and lists at one depth of some values.
func collections(values map[string]any, depth int) (paths []string) {
	for name, value := range values {
		inner, isMap := value.(map[string]any)
		if _, isList := value.([]any); depth == 0 && (isMap || isList) {
			paths = append(paths, name)
		}
		for _, path := range collections(inner, depth-1) {
			paths = append(paths, name+"."+path)
		}
	}
	return paths
}

func TestAMapOrListThatIsNullIsEmpty(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{chart, injectorChart} {
		var defaults map[string]any
		must(t, yaml.Unmarshal([]byte(read(t, dir+"/values.yaml")), &defaults))
		for depth := range 2 {
			paths := slices.DeleteFunc(collections(defaults, depth), func(path string) bool {
				return slices.Contains(neverNull, path)
			})
			text, err := render(t, dir, "policy: '{}'", "--set="+strings.Join(paths, "=null,")+"=null")
			must(t, err)
			m, err := decode(text)
			must(t, err)
			if dir == injectorChart {
				must(t, checkInjector(t, m))
			}
		}
	}
	only(t, helm(t, `{settings: null, token: false, policy: {callers: {shop: {}}},
autoscaling: {enabled: true, customMetrics: true}}`).autoscalers)
	_, err := tryHelm(t, "autoscaling: {enabled: true, customMetrics: true, targetSlotsPercentage: null}")
	wantText(t, fmt.Sprint(err), "targetSlotsPercentage: is needed")

	for _, path := range neverNull {
		_, err := tryHelm(t, "", "--set="+path+"=null")
		wantText(t, fmt.Sprint(err), "missing property '"+strings.TrimPrefix(path, "networkPolicy.")+"'")
	}
}
