package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/kit/diagnose"
)

// maxTextBytes bounds a file of secrets or of headers.
const maxTextBytes = 64 << 10

// inputs reads the files that flags name. "-" is standard input, for one of them.
type inputs struct {
	stdin       io.Reader
	stdinReader string
}

func newInputs(cmd *cobra.Command) *inputs { return &inputs{stdin: cmd.InOrStdin()} }

// read names the flag in its errors, never the path, which may be a misplaced secret.
func (in *inputs) read(flag, path string, limit uint32) ([]byte, error) {
	source, err := in.open(flag, path)
	var content []byte
	if err == nil {
		defer source.Close()
		content, err = io.ReadAll(io.LimitReader(source, int64(limit)+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", flag, err)
	case len(content) > int(limit):
		return nil, fmt.Errorf("%s: is larger than %s", flag, humanize.IBytes(uint64(limit)))
	}
	return content, nil
}

func (in *inputs) open(flag, path string) (io.ReadCloser, error) {
	switch {
	case path != "-":
		return os.Open(path)
	case in.stdinReader != "":
		return nil, fmt.Errorf("standard input is taken by %s; name a file", in.stdinReader)
	}
	in.stdinReader = flag
	return io.NopCloser(in.stdin), nil
}

func (in *inputs) secrets(flag, path string) ([]string, error) {
	text, err := in.read(flag, path, maxTextBytes)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(text) {
		return nil, fmt.Errorf("%s: is not UTF-8 text; save it as that", flag)
	}
	var secrets []string
	for line := range strings.Lines(strings.ReplaceAll(string(text), "\r", "\n")) {
		if secret := strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF")); secret != "" {
			secrets = append(secrets, secret)
		}
	}
	if len(secrets) == 0 {
		return nil, fmt.Errorf("%s: is empty", flag)
	}
	return secrets, nil
}

func (in *inputs) headers(path string) (http.Header, error) {
	text, err := in.read("--headers", path, maxTextBytes)
	if err != nil {
		return nil, err
	}
	header, err := diagnose.ParseHeaders(text)
	if err != nil {
		return nil, fmt.Errorf("--headers: %w", err)
	}
	return header, nil
}
