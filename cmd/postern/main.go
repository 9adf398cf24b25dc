// Command postern is an application's one safe way out for webhooks.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/postern/postern/internal/config"
)

// Exit statuses besides 0, which is yes.
const (
	statusNo        = 1
	statusWrongCall = 2
)

// refusal is a "no" to a call that was right. Any other error is a wrong call.
type refusal struct{ cause error }

func (r refusal) Error() string { return fmt.Sprint(r.cause) }
func (r refusal) Unwrap() error { return r.cause }

// errNo is a "no" that the command has already explained.
var errNo = refusal{}

func main() { os.Exit(run()) }

func run() int {
	// net/http logs the stray bytes of a receiver, who may be echoing a payload.
	log.SetOutput(io.Discard)

	root := rootCommand()
	err := root.ExecuteContext(context.Background())
	no, isNo := errors.AsType[refusal](err)
	if err != nil && (!isNo || no.cause != nil) {
		fmt.Fprintln(root.ErrOrStderr(), "postern:", err)
	}
	switch {
	case err == nil:
		return 0
	case isNo:
		return statusNo
	}
	return statusWrongCall
}

func loadSettings() (*config.Settings, error) { return config.Load(os.Environ()) }
