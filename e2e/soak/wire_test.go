//go:build linux

package soak_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	h "github.com/postern/postern/internal/testenv"
)

// wireCount counts the attempts that all receivers hold at once.
//
// A handler learns late that its sender has hung up, so the kernel is asked.
// A count above the cap must also last through a pause in which no handler may
// finish: a close that was under way then shows, and a real excess cannot leave.
type wireCount struct {
	sockets sync.Map // by the addresses of both ends

	mu   sync.Mutex
	held map[*http.Request]*net.TCPConn
	most int
}

// watch learns the socket of each connection.
func (w *wireCount) watch(config *tls.Config) {
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		w.sockets.Store(fmt.Sprint(hello.Conn.LocalAddr(), " ", hello.Conn.RemoteAddr()), hello.Conn)
		return nil, nil
	}
}

func (w *wireCount) enter(r *http.Request) {
	stored, _ := w.sockets.Load(fmt.Sprint(r.Context().Value(http.LocalAddrContextKey), " ", r.RemoteAddr))
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.held == nil {
		w.held = map[*http.Request]*net.TCPConn{}
	}
	w.held[r], _ = stored.(*net.TCPConn)
	open := w.open()
	if open > max(slots, w.most) {
		time.Sleep(200 * time.Millisecond)
		open = w.open()
	}
	w.most = max(w.most, open)
}

// leave must come before the sender can see the end of its answer.
func (w *wireCount) leave(r *http.Request) (socket *net.TCPConn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	socket = w.held[r]
	delete(w.held, r)
	return socket
}

// reset is a handler that answers with a TCP reset.
func (w *wireCount) reset(_ http.ResponseWriter, r *http.Request) {
	socket := w.leave(r)
	_ = socket.SetLinger(0)
	_ = socket.Close()
}

func (w *wireCount) open() (count int) {
	for r, socket := range w.held {
		raw, err := socket.SyscallConn()
		if err != nil || r.Context().Err() != nil {
			continue
		}
		_ = raw.Control(func(fd uintptr) { // Fails only for a closed socket.
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil &&
				info.State == unix.BPF_TCP_ESTABLISHED {
				count++
			}
		})
	}
	return count
}

func (w *wireCount) peak() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.most
}

// fillTheSlots shows that the count can reach the cap, and lets it pass one that
// is too high. An organization's first attempt may take any slot.
func (s *soak) fillTheSlots() {
	hangs := s.network.hangs
	s.network.set(hangs, true)
	h.Eventually(s.t, "every slot is seen in use", func() bool {
		var group sync.WaitGroup
		for range 2 * slots {
			group.Go(func() { s.send(hangs, s.ledger.newID()) })
		}
		group.Wait()
		return s.network.wire.peak() >= slots
	})
}

func (s *soak) checkWire() {
	most, overTCP := s.network.wire.peak(), s.network.overTCP.Load()
	denied, fenced := s.network.denied.Counts().Connections, s.network.fenced.Counts().Connections
	s.t.Logf("at most %d on the wire; %d connections to the denied listeners; %d DNS answers over TCP",
		most, denied+fenced, overTCP)
	if most > slots {
		s.t.Errorf("%d attempts were on the wire, with a cap of %d", most, slots)
	}
	if denied > 0 {
		s.t.Error("the denied listener was reached")
	}
	if fenced > 0 {
		s.t.Error("a host that the caller's list denies was reached")
	}
	if overTCP == 0 {
		s.t.Error("no truncated answer was asked for again")
	}
}
