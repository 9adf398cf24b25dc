package server

import (
	"net"
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
)

// eagerListener always has a caller waiting.
type eagerListener struct{ net.Listener }

func (eagerListener) Accept() (net.Conn, error) { return nil, nil }

func TestAFloodOfConnectionsIsPaced(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		socket, start := paceConnections(eagerListener{}), time.Now()
		for range 1000 + 2*200 {
			_, _ = socket.Accept()
		}
		if took := time.Since(start).Round(10 * time.Millisecond); took != 2*time.Second {
			t.Errorf("400 connections past the burst took %s", took)
		}
	})
}
