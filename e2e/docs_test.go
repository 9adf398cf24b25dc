package e2e_test

import (
	"encoding/json"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/config"
	h "github.com/postern/postern/internal/testenv"
)

// manualFiles returns the text of the manual and the deployment files, by path.
func manualFiles(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, root := range []string{"../README.md", "../CHANGELOG.md", "../CONTRIBUTING.md", "../docs", "../deploy"} {
		h.Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !slices.Contains([]string{".go", ".png"}, filepath.Ext(path)) {
				files[path] = readFile(t, path)
			}
			return err
		}))
	}
	return files
}

func TestDocsNameEverySettingAndNoOther(t *testing.T) {
	t.Parallel()
	files, settings := manualFiles(t), config.Names()
	for path, text := range files {
		for _, name := range captures(`\b(POSTERN_[A-Z0-9_]+)`, text) {
			if !slices.Contains(settings, name) {
				t.Errorf("%s names %s, which is no setting", path, name)
			}
		}
	}
	for _, name := range settings {
		if !strings.Contains(files["../docs/settings.md"], "`"+name+"`") {
			t.Errorf("docs/settings.md lacks %s", name)
		}
	}
}

func TestDocsNameEveryMetricAndNoOther(t *testing.T) {
	t.Parallel()
	s := h.NewWorld(t).Serve("POSTERN_REDIS_URL=unix://"+t.TempDir()+"/none", "POSTERN_PROXY_LISTEN=127.0.0.1:0",
		"POSTERN_INBOX_URL=postgres:///app?host="+t.TempDir())
	s.Post("/v1/send", "{}").Want(http.StatusBadRequest) // Refused calls have no series before the first.
	scrape := s.Get("/metrics").Want(http.StatusOK).Body
	families := captures(`(?m)^# TYPE (postern_\w+)`, scrape)
	served := slices.Concat(families, captures(`(?m)^(postern_\w+)`, scrape))

	files := manualFiles(t)
	for path, text := range files {
		for _, name := range captures(`\b(postern_[a-z]\w*)`, text) {
			if !slices.Contains(served, name) && name != "postern_inbox" && name != "postern_outbox" { // Those are SQL's.
				t.Errorf("%s names %s, which is not served", path, name)
			}
		}
	}
	for _, name := range families {
		if !strings.Contains(files["../docs/observability.md"], "\n| `"+name+"` |") {
			t.Errorf("docs/observability.md has no row for %s", name)
		}
	}
}

func TestDocsNameEveryRoute(t *testing.T) {
	t.Parallel()
	document := h.Decode[struct {
		Paths map[string]map[string]json.RawMessage
	}](h.NewWorld(t).Serve().Get("/openapi.json").Want(http.StatusOK))
	if len(document.Paths) == 0 {
		t.Fatal("found no route")
	}
	reference := strings.Join(slices.Collect(maps.Values(manualFiles(t))), "\n")
	for path, operations := range document.Paths {
		for method := range operations {
			if route := strings.ToUpper(method) + " " + path; !strings.Contains(reference, "`"+route+"`") {
				t.Errorf("the manual lacks %s", route)
			}
		}
	}
}

func withoutCodeBlocks(page string) string {
	return regexp.MustCompile("(?ms)^```.*?^```$").ReplaceAllString(page, "")
}

// anchorsOf spells a page's headings as GitHub does in links.
func anchorsOf(page string) (anchors []string) {
	dropped := regexp.MustCompile(`\]\([^)]*\)|[^\p{L}\p{N}_ -]`)
	for _, heading := range captures(`(?m)^#+ (.+)$`, withoutCodeBlocks(page)) {
		anchors = append(anchors, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return anchors
}

func TestDocsLinksResolve(t *testing.T) {
	t.Parallel()
	files := manualFiles(t)
	for path, text := range files {
		if filepath.Ext(path) != ".md" {
			continue
		}
		for _, link := range captures(`\]\(([^):]+)\)`, withoutCodeBlocks(text)) {
			file, anchor, hasAnchor := strings.Cut(link, "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", path, link, err)
			} else if hasAnchor && !slices.Contains(anchorsOf(files[target]), anchor) {
				t.Errorf("%s links to %s, which is no heading", path, link)
			}
		}
		if page, found := strings.CutPrefix(path, "../docs/"); found &&
			!strings.Contains(files["../README.md"], "](docs/"+page+")") {
			t.Errorf("README.md does not link to docs/%s", page)
		}
	}
}
