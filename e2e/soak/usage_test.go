//go:build linux

package soak_test

import (
	"slices"
	"time"

	h "github.com/postern/postern/internal/testenv"
)

const (
	// slack allows for the database's readers, which are opened on demand.
	slack = 8
	// warmAfter is the shortest run whose second half finds the caches full.
	warmAfter = 3 * time.Minute
	maxGrowth = 1.1
)

// usage leaves out what warm connections to receivers take: a descriptor each,
// and up to two goroutines.
type usage struct{ goroutines, descriptors, warm int }

func (s *soak) usageAtRest() usage {
	server := s.server.Load()
	server.Client.CloseIdleConnections()
	time.Sleep(phase)
	warm := int(server.Metric("postern_idle_connections"))
	return usage{int(server.Metric("go_goroutines")) - 2*warm, int(server.Metric("process_open_fds")) - warm, warm}
}

func (s *soak) checkUsage(before usage) {
	var after usage
	defer func() { s.t.Logf("at rest: %+v, then %+v", before, after) }()
	h.Eventually(s.t, "goroutines and descriptors are back where they were", func() bool {
		after = s.usageAtRest()
		return after.goroutines <= before.goroutines+slack && after.descriptors <= before.descriptors+slack &&
			after.warm <= slots*len(s.network.hosts)
	})
}

// checkMemory compares medians, which no single collection moves.
func (s *soak) checkMemory(resident []float64) {
	var quarters [4]float64
	for i := range quarters {
		from := i * len(resident) / 4
		quarter := resident[from:max(from+1, (i+1)*len(resident)/4)]
		quarters[i] = slices.Sorted(slices.Values(quarter))[len(quarter)/2]
	}
	s.t.Logf("resident MiB by quarter: %.1f; peak %.1f", quarters, s.server.Load().PeakMiB())
	if *length >= warmAfter && quarters[3] > maxGrowth*quarters[1] {
		s.t.Error("memory grows")
	}
}
