// Package e2e_test uses the built binary as its users do.
package e2e_test

import (
	"testing"

	"github.com/postern/postern/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
