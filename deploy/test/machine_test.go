//go:build integration

package test

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestTheBuildContextHasEveryPackage(t *testing.T) {
	sh := shell{t: t, dir: root}
	module := strings.TrimSpace(sh.run("go", "list", "-m")) + "/"
	rules := strings.Split(read(t, root+"/.dockerignore"), "\n")
	for path := range strings.FieldsSeq(sh.run("go", "list", "-deps", "./cmd/postern")) {
		if inside, ours := strings.CutPrefix(path, module); ours &&
			!slices.Contains(rules, "!"+strings.Split(inside, "/")[0]) {
			t.Errorf(".dockerignore leaves out %s", inside)
		}
	}
	needed := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, root+"/go.mod"))[1]
	if !strings.Contains(read(t, "../Dockerfile"), " golang:"+needed+" ") {
		t.Errorf("the Dockerfile does not build with Go %s", needed)
	}
	if found := regexp.MustCompile(`\b(BUILD|TARGET)(PLATFORM|OS|ARCH|VARIANT)\b|--(mount|link|chmod)\b|<<`).
		FindString(read(t, "../Dockerfile")); found != "" {
		t.Errorf("the Dockerfile has %s, which needs BuildKit", found)
	}
}

func TestCompose(t *testing.T) {
	var signed atomic.Int32
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Webhook-Signature") != "" {
			signed.Add(1)
		}
	}))
	defer receiver.Close()

	sh := shell{t: t, dir: "../compose", env: []string{"WEBHOOK_URL=" + receiver.URL, "POSTERN_TOKEN="}}
	if _, err := sh.try("docker-compose", "config"); err == nil || !strings.Contains(err.Error(), "POSTERN_TOKEN") {
		t.Errorf("without a token: %v", err)
	}
	sh.env = append(sh.env, "POSTERN_TOKEN="+token)
	var project struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
			Networks    map[string]*struct{}
		}
		Networks map[string]struct{ Internal bool }
	}
	must(t, yaml.Unmarshal([]byte(sh.run("docker-compose", "config")), &project))
	app := project.Services["app"]
	if _, inside := app.Networks["inside"]; !inside || len(app.Networks) != 1 || !project.Networks["inside"].Internal {
		t.Errorf("the application has another way out: %v of %v", app.Networks, project.Networks)
	}

	env := []string{"POSTERN_DEV_ORIGINS=" + receiver.URL}
	for name, value := range project.Services["postern"].Environment {
		env = append(env, name+"="+value)
	}
	gateway := "http://" + serve(t, env).address("api")
	sh.env = []string{"POSTERN_TOKEN=" + app.Environment["POSTERN_TOKEN"]}
	if got := sh.run("python3", "app.py", gateway, app.Command[3]); got != "delivered\n" || signed.Load() != 1 {
		t.Errorf("the application printed %q after %d signed requests", got, signed.Load())
	}
	if _, err := sh.try("python3", "app.py", gateway, "https://localhost/"); err == nil ||
		!strings.Contains(err.Error(), "reserved_name: ") {
		t.Errorf("a refusal gave %v", err)
	}
}

func TestSystemdUnit(t *testing.T) {
	// verify wants the program to exist.
	unit := strings.ReplaceAll(read(t, "../systemd/postern.service"), "/usr/bin/postern", binary(t))
	path := write(t, filepath.Join(t.TempDir(), "postern.service"), unit)
	// It only warns of a key that it does not know.
	if warnings := (shell{t: t}).run("sh", "-c", `systemd-analyze verify "$0" 2>&1`, path); strings.Contains(warnings,
		"postern.service") {
		t.Error(warnings)
	}
	shell{t: t}.run("systemd-analyze", "security", "--offline=true", "--threshold=15", path)

	// With every suggestion of the file switched on.
	dir := t.TempDir()
	write(t, filepath.Join(dir, "token"), token)
	text := strings.NewReplacer("/var/lib/postern", dir, "/var/log/postern", dir,
		"/run/credentials/postern.service", dir).
		Replace(unit + read(t, "../systemd/postern.env"))
	s := serve(t, regexp.MustCompile(`POSTERN_\w+=\S+`).FindAllString(text, -1))
	s.want(http.StatusUnauthorized, "api", "/metrics", "")
	s.want(http.StatusOK, "api", "/metrics", token)
}

func TestTheUnitNeedsASettingForEachCredential(t *testing.T) {
	line := regexp.MustCompile(`(?s)ExecStartPre=/bin/sh -c '(.*?)'`).
		FindStringSubmatch(read(t, "../systemd/postern.service"))[1]
	script := strings.NewReplacer("\\\n", " ", "$$", "$", "%%", "%").Replace(line)
	shell{t: t, env: []string{"CREDENTIALS_DIRECTORY="}}.run("sh", "-c", script)

	dir := t.TempDir()
	write(t, dir+"/token", token)
	write(t, dir+"/token-key", token)
	for settings, unnamed := range map[string]string{
		"":                                     "token",
		"POSTERN_AUDIT_KEY_FILE=DIR/token-key": "token",
		"POSTERN_TOKEN_FILE=DIR/token":         "token-key",
		"POSTERN_KEYS_DIR=DIR/":                "",
		"POSTERN_TOKEN_FILE=DIR/token PGSSLKEY=DIR/token-key":                                      "",
		"POSTERN_TOKEN_FILE=DIR/token POSTERN_DATABASE_URL=postgres://db?sslkey=DIR/token-key&a=b": "",
	} {
		env := strings.Fields(strings.ReplaceAll("CREDENTIALS_DIRECTORY=DIR "+settings, "=DIR", "="+dir))
		_, err := shell{t: t, env: env}.try("sh", "-c", script)
		if (err == nil) != (unnamed == "") || err != nil && !strings.Contains(err.Error(), dir+"/"+unnamed+";") {
			t.Errorf("%s: got %v", settings, err)
		}
	}
}
