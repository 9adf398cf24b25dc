//go:build integration

package e2e_test

import (
	"testing"

	h "github.com/postern/postern/internal/testenv"
)

func TestManualSenderInCurl(t *testing.T)     { testSenderExample(t, "sh") }
func TestManualSenderInNode(t *testing.T)     { testSenderExample(t, "js") }
func TestManualSenderInPython(t *testing.T)   { testSenderExample(t, "python") }
func TestManualReceiverInNode(t *testing.T)   { testReceiverExample(t, "js") }
func TestManualReceiverInPython(t *testing.T) { testReceiverExample(t, "python") }

func TestManualReceiverTriedWithCurl(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	_, origin := startReceiverExample(t, w, "go")
	output, err := program(w, "sh", example(t, "receivers.md", "sh", "http://127.0.0.1:3000", origin))(h.Secret).
		CombinedOutput()
	if err != nil || string(output) != "204\n401\n" {
		t.Errorf("%v\n%s", err, output)
	}
}
