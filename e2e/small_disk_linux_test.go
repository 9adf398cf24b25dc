//go:build integration

package e2e_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// smallDisk is a file system in a mount namespace of the test's own, which needs no root.
type smallDisk struct {
	*h.World
	dir    string
	holder *h.Process
}

func newSmallDisk(t *testing.T, size string) smallDisk {
	t.Helper()
	d := smallDisk{World: h.NewWorld(t), dir: t.TempDir()}
	d.holder = h.Launch(t, exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--mount", "sh", "-c",
		`mount -t tmpfs -o size="$0" small "$1" && echo mounted && exec sleep 3600`, size, d.dir))
	d.holder.Await("mounted")
	return d
}

func (d smallDisk) serve(env ...string) *h.Server {
	server := d.Command(context.Background(), append(env, "POSTERN_DATA_DIR="+d.dir), "serve")
	cmd := exec.CommandContext(d.T.Context(), "nsenter", append([]string{
		"--target", fmt.Sprint(d.holder.PID()), "--user", "--mount", "--preserve-credentials",
	}, server.Args...)...)
	cmd.Env = server.Env
	return h.Attach(h.Launch(d.T, cmd))
}

// fill takes what space is left, as another program might.
func (d smallDisk) fill() {
	file, err := os.CreateTemp(fmt.Sprintf("/proc/%d/root%s", d.holder.PID(), d.dir), "filler")
	h.Must(d.T, err)
	defer file.Close()
	if _, err := io.CopyN(file, rand.Reader, 1<<30); !errors.Is(err, syscall.ENOSPC) {
		d.T.Fatalf("the disk is not full: %v", err)
	}
}

func publishUntilFull(t *testing.T, s *h.Server, size int) (accepted int) {
	t.Helper()
	for event := h.NewEvent(dataOfSize(size)); accepted < 2000; accepted++ {
		if reply := s.Post("/v1/events", event); reply.Status != 202 {
			reply.WantProblem(503, proxy.Unavailable)
			return accepted
		}
	}
	t.Fatal("the disk never filled")
	return 0
}

func TestOnAFullDiskAnErasureSucceedsAndPublishingResumes(t *testing.T) {
	// The second holds more than the reserve, so it must be erased in steps.
	for disk, size := range map[string]int{"8m": 20_000, "180m": 1_000_000} {
		t.Run(disk, func(t *testing.T) {
			d := newSmallDisk(t, disk)
			shop, s := d.Receiver("shop", lab.ReceiverConfig{}), d.serve()
			s.CreateEndpoint(shop.URL("/"), `"org":"other"`)
			accepted := publishUntilFull(t, s, size)
			d.fill()

			s.Post("/v1/revocations", `{"account":"ann"}`).Want(201)
			s.Send(shop.URL("/"), `"account":"ann"`).Want(403)
			publishUntilFull(t, s, size) // This must not spend the reserve.
			erased := h.Decode[wire.Erased](s.Post("/v1/erasures", `{"org":"acme"}`).Want(200))
			if accepted == 0 || erased.Events < accepted {
				t.Errorf("%d accepted, %+v", accepted, erased)
			}
			s.AwaitDelivery(s.Publish(`"org":"other"`, dataOfSize(size)).Deliveries[0].ID, wire.Delivered, 1)
		})
	}
}

func TestAStartOnAFullDiskLetsRetentionFreeIt(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t, "8m")
	s := d.serve()
	publishUntilFull(t, s, 20_000)
	s.Stop()
	d.fill()

	s = d.serve("POSTERN_RETENTION=1s")
	h.Eventually(t, "publishing works again", func() bool {
		return s.Post("/v1/events", h.NewEvent(dataOfSize(500_000))).Status == 202
	})
}
