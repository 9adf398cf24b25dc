package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// releasedCommit is the latest release, beside which this version must be able to run.
const releasedCommit = "bd31226"

var buildReleased = sync.OnceValues(func() (string, error) {
	source, path := filepath.Join(buildDir, "released"), filepath.Join(buildDir, "postern-released")
	if err := os.Mkdir(source, 0o700); err != nil {
		return "", err
	}
	const script = `git -C "$(git rev-parse --show-toplevel)" archive -o "$2.tar" "$1" && cd "$2" && tar -xf "$2.tar" &&
		CGO_ENABLED=0 go build -trimpath -o "$3" ./cmd/postern`
	output, err := exec.CommandContext(context.Background(), "sh", "-c", script, "sh", releasedCommit, source, path).
		CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building commit %s, which needs the git history: %w\n%s", releasedCommit, err, output)
	}
	return path, nil
})

// ServeReleased is [World.Serve] with a build of the latest release. It is for integration tests.
func (w *World) ServeReleased(env ...string) *Server {
	w.T.Helper()
	path, err := buildReleased()
	Must(w.T, err)
	cmd := w.Command(context.Background(), env, "serve")
	cmd.Path = path
	return Attach(Launch(w.T, cmd))
}
