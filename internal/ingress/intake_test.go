package ingress

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

func post(body io.Reader, announced int) *http.Request {
	return &http.Request{Body: io.NopCloser(body), ContentLength: int64(announced)}
}

func TestBodiesAreReadWholeOrRefused(t *testing.T) {
	const limit = 100_000
	in := NewIntake()
	for _, size := range []int{0, 1, smallBytes, smallBytes + 1, limit, limit + 1, 3 * limit} {
		for _, announced := range []int{size, -1} {
			text := strings.Repeat("x", size)
			body, release, err := in.Read(post(iotest.DataErrReader(strings.NewReader(text)), announced), limit)
			switch {
			case size <= limit && err == nil && string(body) == text:
				release()
			case size > limit && err != nil && wire.AsProblem(err).Code == wire.TooLarge:
			default:
				t.Errorf("%d bytes, announced as %d: read %d, %v", size, announced, len(body), err)
			}
		}
	}
	if _, _, err := in.Read(post(iotest.ErrReader(io.ErrUnexpectedEOF), limit), limit); err == nil {
		t.Error("a body that broke off was accepted")
	}
	if !in.budget.TryAcquire(budgetBytes) {
		t.Error("some of the budget was never given back")
	}
}

func TestLargeBodiesCannotCrowdOutSmallOnes(t *testing.T) {
	in := NewIntake()
	read := func(size int) error {
		_, _, err := in.Read(post(strings.NewReader(strings.Repeat("x", size)), size), budgetBytes)
		return err
	}
	if err := read(budgetBytes); err != nil {
		t.Fatal(err)
	}
	if large, small := read(smallBytes+1), read(smallBytes); large == nil || wire.AsProblem(large).
		Code != proxy.Busy || small != nil {
		t.Errorf("large: %v; small: %v", large, small)
	}
}
