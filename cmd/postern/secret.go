package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/kit/diagnose"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/signer"
)

const (
	maxSecrets = 8
	// maxTextBytes bounds a file of secrets or of headers.
	maxTextBytes = 64 << 10
)

// secretFlags are those of every command that signs or verifies.
type secretFlags struct {
	scheme, headerPrefix string
	stdin                bool
	files                []string
}

func (f *secretFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.scheme, "scheme", string(signer.Standard),
		"`name`: standard, screenshare, sent, stripe, github or ed25519")
	cmd.Flags().StringVar(&f.headerPrefix, "header-prefix", "",
		"`prefix` of the signature headers, in place of the scheme's own")
	cmd.Flags().BoolVar(&f.stdin, "secret-stdin", false, "read secrets from standard input, one a line")
	cmd.Flags().StringArrayVar(&f.files, "secret-file", nil,
		"read secrets from this `file`, one a line; may be repeated")
}

// keyring is what the flags come to.
type keyring struct {
	scheme       signer.Scheme
	headerPrefix string
	secrets      []string
}

func (k keyring) signer() (*signer.Signer, error) {
	key, err := signer.New(k.scheme, k.headerPrefix, k.secrets...)
	return key, byFlag(err)
}

func (k keyring) explain(header http.Header, body []byte, now time.Time) (diagnose.Verdict, error) {
	return diagnose.Explain(diagnose.Case{
		Scheme: k.scheme, HeaderPrefix: k.headerPrefix, Secrets: k.secrets, Header: header, Body: body, Now: now,
	})
}

// byFlag renames the API's field, if an error names one, to its flag.
func byFlag(err error) error {
	if err == nil {
		return nil
	}
	return wire.Invalid(err).Renamed(func(field string) string {
		if !slices.Contains([]string{"id", "endpoint_id", "header_prefix", "headers", "org", "scheme"}, field) {
			return field
		}
		return "--" + strings.ReplaceAll(field, "_", "-")
	})
}

func (f *secretFlags) load(in *inputs) (keyring, error) {
	scheme, err := signer.ParseScheme(f.scheme)
	if err != nil {
		return keyring{}, byFlag(err)
	}
	k := keyring{scheme: scheme, headerPrefix: strings.TrimSpace(f.headerPrefix)}
	if f.stdin {
		if k.secrets, err = in.secrets("--secret-stdin", "-"); err != nil {
			return k, err
		}
	}
	for i, path := range f.files {
		flag := "--secret-file"
		if len(f.files) > 1 {
			flag = "the " + humanize.Ordinal(i+1) + " " + flag
		}
		secrets, err := in.secrets(flag, path)
		if err != nil {
			return k, err
		}
		k.secrets = append(k.secrets, secrets...)
	}
	switch {
	case len(k.secrets) == 0:
		return k, errors.New("the secret is missing; give it with --secret-stdin or --secret-file")
	case len(k.secrets) > maxSecrets:
		return k, fmt.Errorf("there are %d secrets, one a line; give at most %d", len(k.secrets), maxSecrets)
	}
	return k, nil
}

// onlyFlags is cobra.NoArgs without quoting the argument, which may be a secret.
func onlyFlags(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags; see %s --help", cmd.Name(), cmd.CommandPath())
	}
	return nil
}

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
