package e2e_test

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	h "github.com/postern/postern/internal/testenv"
)

func TestEachPromiseNamesATestThatExists(t *testing.T) {
	t.Parallel()
	exists, declaration := map[string]bool{}, regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	h.Must(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			for _, match := range declaration.FindAllStringSubmatch(readFile(t, path), -1) {
				exists[match[1]] = true
			}
		}
		return err
	}))
	_, promises, _ := strings.Cut(readFile(t, "../docs/security.md"), "\n## Promises\n")
	rows := regexp.MustCompile(`(?m)^\| (.+) \| (.*)\|$`).FindAllStringSubmatch(promises, -1)
	if len(rows) == 0 {
		t.Fatal("found no promise")
	}
	for _, row := range rows {
		for name := range strings.SplitSeq(row[2], ",") {
			name = strings.Trim(name, " `")
			if row[1] != "Promise" && !exists[name] {
				t.Errorf("%q names %q, which is no test", row[1], name)
			}
		}
	}
}

func TestThePolicyManualsExamplesHold(t *testing.T) {
	t.Parallel()
	w, manual := h.NewWorld(t), readFile(t, "../docs/policy.md")
	w.WriteFile("policy.yaml", regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(manual)[1])
	examples := regexp.MustCompile(`(?m)^postern (check .*--(?:offline|resolve) .*)$`).FindAllStringSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Fatal("found no example")
	}
	for _, example := range examples {
		if result := w.Run(defaultPolicy, "", strings.Fields(example[1])...); result.Status != 0 {
			t.Errorf("%s: %+v", example[0], result)
		}
	}
}
