package redislimit

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/gomodule/redigo/redis"
)

// errorCode returns the first word of an error reply, which the protocol keeps for programs.
// It is empty for any other error.
func errorCode(err error) string {
	reply, _ := errors.AsType[redis.Error](err)
	code, _, _ := strings.Cut(string(reply), " ")
	return code
}

// describe never repeats what the server said: it quotes the arguments of a
// command that it does not know, and those of AUTH are the password.
func describe(err error) string {
	switch errorCode(err) {
	case "":
		return describeSilence(err)
	case "WRONGPASS", "NOAUTH":
		return "it refused the user or the password (WRONGPASS or NOAUTH)"
	case "NOPERM":
		return "the user may not run scripts on the keys postern:* (NOPERM)"
	case "OOM":
		return "it is out of memory (OOM)"
	case "NOREPLICAS":
		return "it has too few replicas to write (NOREPLICAS)"
	case "READONLY", "MASTERDOWN":
		return "it is a replica (READONLY or MASTERDOWN)"
	case "LOADING":
		return "it is loading its data (LOADING)"
	case "MOVED", "CLUSTERDOWN", "CROSSSLOT":
		return "it is part of a cluster, which cannot serve"
	}
	return "it answered with an error, as for an unknown command or database, or too many clients; " +
		"it must take EVAL, and AUTH only if the URL has a password"
}

func describeSilence(err error) string {
	socketErr, _ := errors.AsType[*net.OpError](err)
	certificateErr, _ := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case socketErr != nil:
		return socketErr.Error()
	case certificateErr != nil:
		return certificateErr.Error() + "; mend it, or add its authority with POSTERN_CA_FILE"
	case errors.Is(err, context.DeadlineExceeded):
		return "it did not answer in time"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "it closed the connection"
	}
	return "it gave no valid answer; check the URL's port, and whether it needs rediss://"
}
