package redislimit

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/redis/go-redis/v9"
)

// describe never repeats what the server said: it quotes the arguments of a
// command that it does not know, and those of AUTH are the password.
func describe(err error) string {
	socketErr, _ := errors.AsType[*net.OpError](err)
	certificateErr, _ := errors.AsType[*tls.CertificateVerificationError](err)
	_, moved := redis.IsMovedError(err)
	_, refused := errors.AsType[redis.Error](err)
	switch {
	case socketErr != nil:
		return socketErr.Error()
	case certificateErr != nil:
		return certificateErr.Error() + "; mend it, or add its authority with POSTERN_CA_FILE"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, redis.ErrPoolTimeout):
		return "it did not answer in time"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "it closed the connection"
	case redis.IsAuthError(err):
		return "it refused the user or the password (WRONGPASS or NOAUTH)"
	case redis.IsPermissionError(err):
		return "the user may not run scripts on the keys postern:* (NOPERM)"
	case redis.IsOOMError(err):
		return "it is out of memory (OOM)"
	case redis.IsNoReplicasError(err):
		return "it has too few replicas to write (NOREPLICAS)"
	case redis.IsReadOnlyError(err), redis.IsMasterDownError(err):
		return "it is a replica (READONLY or MASTERDOWN)"
	case redis.IsLoadingError(err):
		return "it is loading its data (LOADING)"
	case redis.IsMaxClientsError(err):
		return "it has too many clients"
	case moved, redis.IsClusterDownError(err), redis.HasErrorPrefix(err, "CROSSSLOT"):
		return "it is part of a cluster, which cannot serve"
	case refused:
		return "it answered with an error, as for an unknown command or database; " +
			"it must take EVAL, and AUTH only if the URL has a password"
	}
	return "it gave no valid answer; check the URL's port, and whether it needs rediss://"
}
